/* Plain C for any CPU, in a form that compilers turn into 128-bit vectors such as NEON. */
#include "kernels.h"

#define LANES 4
#define TARGET

typedef struct {
    float lane[LANES];
} Vector;

static inline Vector load(const void *from)
{
    Vector v;
    memcpy(&v, from, sizeof v);
    return v;
}

static inline Vector add(Vector a, Vector b)
{
    for (int i = 0; i < LANES; i++)
        a.lane[i] += b.lane[i];
    return a;
}

static inline void store(void *to, Vector v) { memcpy(to, &v, sizeof v); }
static inline void store_first(float *to, Vector v, size_t n) { memcpy(to, &v, n * sizeof *to); }

/* C has no non-temporal store. Arm cores bypass the cache on long runs of writes unasked. */
static inline void stream(void *to, Vector v) { store(to, v); }
static inline void finish_streaming(void) {}

#include "loops.h"

const Level PORTABLE_LEVEL = {"portable", LANES, copy_rows, sum_taps};
