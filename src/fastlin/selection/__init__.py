"""Choosing a model: folds, leave-one-out errors and forward selection."""
