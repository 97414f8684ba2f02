"""Permutation screens of a statistic that the caller defines."""
