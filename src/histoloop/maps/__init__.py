"""A model's output for a slide: stitching it, drawing it, measuring it and writing it."""
