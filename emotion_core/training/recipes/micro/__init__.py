"""Training and evaluation of HTNet."""
