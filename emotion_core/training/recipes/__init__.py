"""Training and evaluation, by model kind."""
