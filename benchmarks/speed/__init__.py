"""Every speed figure in the manual: `python -m benchmarks.speed DATA`."""
