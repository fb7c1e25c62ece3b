"""Local searches for problems that are not convex: subsets of columns, and of rows."""
