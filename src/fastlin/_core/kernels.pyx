# cython: boundscheck=False, wraparound=False, cdivision=True
# cython: auto_pickle=False, binding=False, freethreading_compatible=True
"""Every inner loop of the package.

The files below form one module, so that the C compiler can inline across them, and so that the
whole can be compiled once per instruction set. Each file opens with its job and a `Uses:` line,
and uses only files that are included before it. tests/test_core_layers.py checks both claims.
"""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer,
)
from libc.float cimport DBL_EPSILON
from libc.math cimport (
    INFINITY, M_PI, NAN, copysign, erfc, exp, expm1, fabs, fma, hypot, log, log1p, sqrt, tanh,
)
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memmove, memset
from scipy.linalg.cython_blas cimport blas_int, dgemm, dsyrk, dtrsm
from scipy.linalg.cython_lapack cimport dpotrf

import numpy as np

# Memory and arithmetic: pointers into arrays, vector registers, and exp and log that vectorise.
include "buffers.pxi"
include "simd.pxi"
include "elementary.pxi"

# The terms of the objective: the Loss interface, the penalty, and then more losses.
include "losses.pxi"
include "penalty.pxi"
include "piecewise.pxi"
include "links.pxi"

# X: the Matrix interface, and its two kinds of storage.
include "matrix.pxi"
include "dense.pxi"
include "sparse.pxi"

# Linear algebra: precise products, fused passes over X, Gram matrices and their factors.
include "compensated.pxi"
include "passes.pxi"
include "gram.pxi"
include "cholesky.pxi"

# Coordinate descent: on the columns of X, on a Gram matrix, on an L-BFGS model, and on the dual.
include "cd.pxi"
include "gram_cd.pxi"
include "low_rank_cd.pxi"
include "dual_cd.pxi"

# The interior point method, and stochastic gradient descent.
include "barrier.pxi"
include "sgd.pxi"

# The multinomial loss, which has its own passes and dual sweep, as a row has several scores.
include "softmax.pxi"

# Searches over subsets of the rows, and of the columns.
include "subsets.pxi"
include "l0.pxi"

# Kernel models: blocks of kernel values, and sequential minimal optimisation.
include "pairwise.pxi"
include "smo.pxi"

# The scores and probabilities of fitted models.
include "predict.pxi"
