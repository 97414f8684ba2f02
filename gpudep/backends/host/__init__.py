"""Numba functions that run on the host with either backend, and that the CPU backend reuses."""
