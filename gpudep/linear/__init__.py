"""Linear screens: numeric features against numeric or binary targets, given covariates."""
