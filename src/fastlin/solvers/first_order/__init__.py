"""Methods that need only gradients: proximal gradient and L-BFGS."""
