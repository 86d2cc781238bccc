"""Frozen encoders: their weights, running them, and the features that they leave on disk."""
