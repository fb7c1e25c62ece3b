"""Coordinate descent on the dual problem, which has a variable for each row."""
