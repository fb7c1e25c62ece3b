"""Benchmarks: `suite` is for asv, and `race` runs fastlin against its peers."""
