"""Readers for public data sets, in the layouts in which they are downloaded."""
