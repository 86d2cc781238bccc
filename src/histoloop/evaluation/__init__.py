"""Scores and learning curves."""
