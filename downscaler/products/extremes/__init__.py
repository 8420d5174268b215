"""Thresholds, probabilities, droughts and return levels."""
