"""The training loop, metrics and reports that every recipe shares."""
