"""The solvers, one method a file. `choice` picks among them."""
