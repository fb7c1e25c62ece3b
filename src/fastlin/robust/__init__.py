"""Least median of squares, and the joint estimate of Huber's scale."""
