# exp and log without branches or calls, so that loops over them vectorise. They are accurate to a
# few units in the last place.
#
# Uses: no other file.

cdef union Bits:
    double number
    uint64_t integer

cdef extern from *:
    """
    #define LN2 0.6931471805599453
    #define LN2_HEAD 0.693145751953125  /* few bits, so its integer multiples are exact */
    #define LN2_TAIL 1.4286068203094173e-06
    #define SQRT2 1.4142135623730951
    #define TWO_TO_52 4503599627370496.0  /* from here up, doubles are integers */
    /* The largest size of an exponent in the losses and kernels. exp(-300) is 5e-131, so even its
       square stays clear of the subnormal numbers, on which arithmetic is slow. */
    #define EXP_LIMIT 300.0
    """
    const double LN2, LN2_HEAD, LN2_TAIL, SQRT2, TWO_TO_52, EXP_LIMIT


cdef inline double vector_exp(double x) noexcept nogil:
    """exp(x) for |x| <= 700, as 2^k exp(r) with |r| <= ln(2) / 2."""
    cdef Bits power
    # Adding 1.5 * 2^52 rounds to an integer, and leaves it in the low bits.
    power.number = x * (1 / LN2) + 1.5 * TWO_TO_52
    cdef double k = power.number - 1.5 * TWO_TO_52
    cdef double r = (x - k * LN2_HEAD) - k * LN2_TAIL
    cdef double series = 0, coefficient = 1 / 6227020800.0  # 1 / 13!
    cdef int degree
    for degree in range(13, 0, -1):
        series = (series + coefficient) * r
        coefficient *= degree
    # Writing k, with the bias of 1023, into the exponent's bits gives 2^k.
    power.integer = (power.integer + 1023) << 52
    return (1 + series) * power.number


cdef inline double twice_atanh(double t) noexcept nogil:
    """log((1 + t) / (1 - t)) for |t| <= 0.172, where 11 terms of its series reach rounding."""
    cdef double series = 0
    cdef int degree
    for degree in range(21, 0, -2):
        series = series * (t * t) + 2.0 / degree
    return series * t


cdef inline double vector_log1p(double x) noexcept nogil:
    """log(1 + x) for 0 <= x <= 1."""
    cdef double halved = 1.0 if x > SQRT2 - 1 else 0.0
    return halved * LN2 + twice_atanh((x - halved) / (x + 2 + halved))


cdef inline double vector_log(double x) noexcept nogil:
    """log(x) for positive normal x. It is finite at 0, so x log x is right there."""
    cdef Bits mantissa, exponent
    # Split x into 2^k m with m between 1 / sqrt(2) and sqrt(2), so that the series is short.
    mantissa.number = x
    exponent.number = TWO_TO_52
    exponent.integer |= (mantissa.integer >> 52) & 2047
    mantissa.integer = (mantissa.integer << 12 >> 12) | (<uint64_t> 1023 << 52)
    cdef double pivot = 2.0 if mantissa.number > SQRT2 else 1.0
    return (exponent.number - (TWO_TO_52 + 1024) + pivot) * LN2 + twice_atanh(
        (mantissa.number - pivot) / (mantissa.number + pivot)
    )
