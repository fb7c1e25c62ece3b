"""Models of the form f(x) = Σ αᵢ k(xᵢ, x) + b."""
