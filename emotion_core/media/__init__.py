"""Video and images in; playback copies and overlays out."""
