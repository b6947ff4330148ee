"""Stored analyses joined with edits and reviews, and their exports."""
