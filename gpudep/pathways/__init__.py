"""Pathway screening: preprocessing, gene-set matching, the screen and its explanation."""
