"""Backups of a workspace's labels, for a server whose disk is ephemeral."""
