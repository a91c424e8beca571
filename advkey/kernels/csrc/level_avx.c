/* 256-bit vectors. */
#include "kernels.h"

#ifdef X86_64
#include <immintrin.h>

#define LANES 8
#define TARGET COMPILE_FOR("avx")

typedef __m256 Vector;

TARGET static inline Vector load(const void *from) { return _mm256_loadu_ps(from); }
TARGET static inline Vector add(Vector a, Vector b) { return _mm256_add_ps(a, b); }
TARGET static inline void store(void *to, Vector v) { _mm256_storeu_ps(to, v); }
TARGET static inline void stream(void *to, Vector v) { _mm256_stream_ps(to, v); }
TARGET static inline void finish_streaming(void) { _mm_sfence(); }

TARGET static inline void store_first(float *to, Vector v, size_t n)
{
    static const int32_t ones_then_zeros[2 * LANES] = {-1, -1, -1, -1, -1, -1, -1, -1};
    _mm256_maskstore_ps(to, _mm256_castps_si256(load(ones_then_zeros + LANES - n)), v);
}

#include "loops.h"

const Level AVX_LEVEL = {"avx", LANES, copy_rows, sum_taps, add_floats};
#endif
