"""Evidence on conditional independence, which is all that a search sees of the data."""
