"""Apart from `benchmarks`, as asv imports every module here, and has only fastlin installed."""
