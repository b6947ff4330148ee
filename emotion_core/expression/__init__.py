"""The expression CNN and its inference."""
