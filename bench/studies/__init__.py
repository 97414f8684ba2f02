"""Replications of the papers' studies through the public API. See docs/validation/papers.md."""
