"""Multinomial logistic regression, where each column has a coefficient per class."""
