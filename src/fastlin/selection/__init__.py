"""Choosing a model: folds, leave-one-out errors, subsets of features, and inference."""
