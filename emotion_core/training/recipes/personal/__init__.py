"""Fitting the expression model to one person's face."""
