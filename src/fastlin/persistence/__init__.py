"""Saving estimators without pickle. `docs/format.md` describes the file."""
