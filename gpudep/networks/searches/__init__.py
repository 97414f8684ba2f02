"""Searches that turn independence evidence and prior knowledge into a graph."""
