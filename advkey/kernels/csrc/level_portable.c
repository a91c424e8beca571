/* For any CPU. Compilers turn this into 128-bit vectors where there are some, such as NEON. */
#include "kernels.h"

#define LANES 4
#define TARGET

#if defined(__GNUC__) || defined(__clang__)
/* Spelled out, because clang for Arm would split the struct below into scalars. */
typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));

static inline Vector add(Vector a, Vector b) { return a + b; }
#else
typedef struct {
    float lane[LANES];
} Vector;

static inline Vector add(Vector a, Vector b)
{
    for (int i = 0; i < LANES; i++)
        a.lane[i] += b.lane[i];
    return a;
}
#endif

static inline Vector load(const void *from)
{
    Vector v;
    memcpy(&v, from, sizeof v);
    return v;
}

static inline void store(void *to, Vector v) { memcpy(to, &v, sizeof v); }
static inline void store_first(float *to, Vector v, size_t n) { memcpy(to, &v, n * sizeof *to); }

/* C has no non-temporal store. Arm cores bypass the cache on long runs of writes unasked. */
static inline void stream(void *to, Vector v) { store(to, v); }
static inline void finish_streaming(void) {}

#include "loops.h"

const Level PORTABLE_LEVEL = {"portable", LANES, copy_rows, sum_taps, add_floats};
