"""The page: its tabs, their RPC actions and their static files."""
