"""Scores and small statistics, which any stage may use."""
