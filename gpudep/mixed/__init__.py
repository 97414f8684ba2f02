"""Screens of tables with both labels and numbers, where each test fits its columns' types."""
