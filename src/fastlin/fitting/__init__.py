"""One fit, a path and many fits: their options, progress and results."""
