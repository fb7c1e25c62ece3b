"""Coordinate descent on the coefficients, for L1 penalties and bounds."""
