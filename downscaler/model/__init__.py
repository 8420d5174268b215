"""From observations to a trained model, and from that to members."""
