"""Brief facial movements: spotting, flow maps and HTNet inference."""
