"""Faces: detection, alignment, tracking and grouping into people."""
