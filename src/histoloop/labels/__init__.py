"""Classes, shapes, the label history, fusion, rasterising and label files. No learning here."""
