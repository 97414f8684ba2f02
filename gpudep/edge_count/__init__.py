"""The k-MST and the multi-sample tests that count its edges."""
