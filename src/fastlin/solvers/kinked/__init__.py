"""Second-order methods for the hinge, quantile and ε-insensitive losses."""
