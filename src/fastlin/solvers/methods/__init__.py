"""What routing knows of each solver: where it applies, what it costs, and how it is set up.

A cost is the expected number of iterations times the work of one, in the unit of `costs.py`. The
counts are typical values, set so that the estimates cross about where the measured times do.
They rank the methods, and do not predict the time of a fit.
"""
