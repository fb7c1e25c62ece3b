"""Stochastic gradient descent, which can be fed a stream."""
