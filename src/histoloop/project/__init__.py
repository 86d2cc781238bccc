"""The project's folder on disk, and the loop that joins slides, labels, methods and strategies."""
