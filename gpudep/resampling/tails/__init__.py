"""P-values that do not come from counting draws."""
