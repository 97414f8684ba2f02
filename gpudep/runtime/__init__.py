"""Compilation, SIMD, threads, random streams and files. Nothing here knows any statistics."""
