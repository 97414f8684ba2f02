"""Validation and encoding of the tables and columns that callers pass."""
