"""What is made of members: extremes, skill, exports and reports."""
