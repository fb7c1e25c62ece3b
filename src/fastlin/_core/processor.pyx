"""Which builds of the kernels this processor can run."""

cdef extern from *:
    """
    #if FASTLIN_X86_VARIANTS
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))
    #define HAS_AVX512 (HAS_AVX2 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512cd") \
                        && HAS("avx512dq") && HAS("avx512vl"))
    """
    const bint HAS_AVX2
    const bint HAS_AVX512


def instruction_sets():
    """The usable builds, slowest first."""
    return ["baseline", "avx2", "avx512"][:1 + HAS_AVX2 + HAS_AVX512]
