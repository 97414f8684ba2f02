"""Permutation tests, pathway screens and network learning, on a CPU or a GPU."""

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi resolve on first use, so that importing gpudep loads nothing heavy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
