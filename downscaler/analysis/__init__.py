"""From a fitted model to members, and from members to change, extremes and skill."""
