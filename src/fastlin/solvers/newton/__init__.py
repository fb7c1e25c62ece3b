"""Newton's method, with a Hessian that is factored, sampled or only multiplied by."""
