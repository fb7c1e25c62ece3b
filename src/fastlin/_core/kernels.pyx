# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: auto_pickle=False, binding=False
"""Every inner loop, as one module so that it can be compiled once per instruction set."""

include "buffers.pxi"
include "simd.pxi"
include "elementary.pxi"
include "losses.pxi"
include "penalty.pxi"
include "matrix.pxi"
include "dense.pxi"
include "sparse.pxi"
include "passes.pxi"
include "gram.pxi"
include "cholesky.pxi"
include "cd.pxi"
include "gram_cd.pxi"
include "low_rank_cd.pxi"
include "dual_cd.pxi"
