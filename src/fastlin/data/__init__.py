"""X as a few operations, whatever its storage, and what is computed from X alone."""
