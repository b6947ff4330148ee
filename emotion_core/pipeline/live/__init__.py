"""The pipeline for a camera: one frame at a time, with nothing known of the next."""
