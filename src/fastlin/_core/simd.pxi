# Vector registers, and the dot product, sum and axpy (y += a x) that are built on them.
#
# A `Pack` is one register of `LANES` doubles. Cython takes it for a double, and the C compiler's
# vector extensions apply each operation to every lane.
#
# Uses: no other file.

cdef extern from * nogil:
    """
    #if defined(__GNUC__) || defined(__clang__)
    #if defined(__AVX512F__)
    #define LANES 8
    #elif defined(__AVX2__)
    #define LANES 4
    #else
    #define LANES 2
    #endif
    typedef double Pack __attribute__((vector_size(8 * LANES), aligned(8), may_alias));
    typedef float Singles __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
    #define load_singles(p) __builtin_convertvector(*(const Singles*)(p), Pack)
    #define prefetch(p) __builtin_prefetch(p)
    #else
    #define LANES 1
    typedef double Pack;
    #define load_singles(p) ((double)*(p))
    #define prefetch(p) ((void)0)
    #endif
    #define load(p) (*(const Pack*)(p))
    #define store(p, value) (*(Pack*)(p) = (value))
    #define zero_pack() ((Pack){0})
    """
    enum:
        LANES
    ctypedef double Pack
    Pack zero_pack()
    Pack load(const double* source)
    Pack load_singles(const float* source)
    void store(double* target, Pack value)
    void prefetch(const void* location)

cdef enum:
    CACHE_LINE = 64  # bytes that the processor loads at a time


cdef inline double lane_sum(const Pack* pack) noexcept nogil:
    cdef double lanes[LANES]
    cdef int k, half = LANES // 2
    store(lanes, pack[0])
    while half:
        for k in range(half):
            lanes[k] += lanes[k + half]
        half //= 2
    return lanes[0]


cdef inline double dot(Py_ssize_t n, const double* a, const double* b) noexcept nogil:
    # There are two sums, so that an addition need not wait for the one before it.
    cdef Pack even = zero_pack(), odd = zero_pack()
    cdef Py_ssize_t k = 0
    while k + 2 * LANES <= n:
        even += load(a + k) * load(b + k)
        odd += load(a + k + LANES) * load(b + k + LANES)
        k += 2 * LANES
    even += odd
    cdef double total = lane_sum(&even)
    for k in range(k, n):
        total += a[k] * b[k]
    return total


cdef inline double total_of(Py_ssize_t n, const double* a) noexcept nogil:
    cdef Pack sums = zero_pack()
    cdef Py_ssize_t k
    for k from 0 <= k <= n - LANES by LANES:
        sums += load(a + k)
    cdef double total = lane_sum(&sums)
    for k in range(n - n % LANES, n):
        total += a[k]
    return total


cdef inline void axpy(Py_ssize_t n, double a, const double* x, double* y) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        y[k] += a * x[k]


cdef inline double clip(double value, double lower, double upper) noexcept nogil:
    return min(max(value, lower), upper)
