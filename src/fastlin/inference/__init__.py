"""Standard errors, tests and their tables."""
