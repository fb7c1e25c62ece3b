"""The solver of last resort, for problems in which rounding defeats the fast ones.

Those work with Gram matrices, which square the condition number, and with plain sums, which lose
the difference between two close columns. Here every product with X is summed in twice the usual
precision, and every linear system is solved through a triangular factor from QR.
"""
