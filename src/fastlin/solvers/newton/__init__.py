"""Newton's method: one loop in `loop`, and a module for each way to hold the Hessian."""
