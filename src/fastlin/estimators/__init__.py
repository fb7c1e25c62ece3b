"""The scikit-learn estimators: thin classes that map their parameters onto the engine."""
