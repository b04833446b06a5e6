"""Numbers that describe architectures, for predictors to learn from."""
