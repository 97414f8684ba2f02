"""Saving and resuming a study."""
