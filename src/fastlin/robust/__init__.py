"""Searches for fits that ignore outliers, and the joint estimate of Huber's scale."""
