/* 128-bit vectors, which every x86-64 CPU has. */
#include "kernels.h"

#ifdef X86_64
#include <immintrin.h>

#define LANES 4
#define TARGET

typedef __m128 Vector;

static inline Vector load(const void *from) { return _mm_loadu_ps(from); }
static inline Vector add(Vector a, Vector b) { return _mm_add_ps(a, b); }
static inline void store(void *to, Vector v) { _mm_storeu_ps(to, v); }
static inline void stream(void *to, Vector v) { _mm_stream_ps(to, v); }
static inline void finish_streaming(void) { _mm_sfence(); }

static inline void store_first(float *to, Vector v, size_t n)
{
    for (size_t i = 0; i < n; i++, v = _mm_shuffle_ps(v, v, _MM_SHUFFLE(0, 3, 2, 1)))
        _mm_store_ss(to + i, v);
}

#include "loops.h"

const Level SSE2_LEVEL = {"sse2", LANES, copy_rows, sum_taps, add_floats};
#endif
