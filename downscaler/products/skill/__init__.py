"""Hindcasts and their scores."""
