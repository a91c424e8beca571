/* 512-bit vectors. */
#include "kernels.h"

#ifdef X86_64
#include <immintrin.h>

#define LANES 16
#define TARGET COMPILE_FOR("avx512f")

typedef __m512 Vector;

TARGET static inline Vector load(const void *from) { return _mm512_loadu_ps(from); }
TARGET static inline Vector add(Vector a, Vector b) { return _mm512_add_ps(a, b); }
TARGET static inline void store(void *to, Vector v) { _mm512_storeu_ps(to, v); }
TARGET static inline void stream(void *to, Vector v) { _mm512_stream_ps(to, v); }
TARGET static inline void finish_streaming(void) { _mm_sfence(); }

TARGET static inline void store_first(float *to, Vector v, size_t n)
{
    _mm512_mask_storeu_ps(to, (__mmask16)((1u << n) - 1), v);
}

#include "loops.h"

const Level AVX512_LEVEL = {"avx512", LANES, copy_rows, sum_taps, add_floats};
#endif
