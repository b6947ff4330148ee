"""Training and evaluation of the expression network."""
