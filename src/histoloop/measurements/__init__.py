"""Measuring a map: areas, islands, DAB and points. It knows nothing of projects."""
