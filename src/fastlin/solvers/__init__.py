"""The solvers, with a package for each family of methods. `routing` picks among them."""
