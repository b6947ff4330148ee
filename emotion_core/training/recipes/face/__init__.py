"""Training and scoring the face network."""
