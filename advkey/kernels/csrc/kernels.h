/* What the extension's files share. Only module.c checks arguments: the rest trust them. */
#ifndef ADVKEY_KERNELS_H
#define ADVKEY_KERNELS_H

#define Py_LIMITED_API 0x030E0000
#include <Python.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if (defined(__x86_64__) || defined(_M_X64)) && !defined(_M_ARM64EC)
#define X86_64
#endif

#if defined(__GNUC__) || defined(__clang__)
#define COMPILE_FOR(features) __attribute__((target(features)))
#else
#define COMPILE_FOR(features) /* MSVC accepts any intrinsic in any function. */
#endif

enum {
    BYTE_VALUES = 256,
    MAX_LANES = 16, /* floats in the widest vector */
    /* Zero rows follow a folded table's real ones. The first is what padding looks up, and the
       rest keep a whole-vector load in bounds however few channels there are. */
    FOLDED_ROWS = BYTE_VALUES + MAX_LANES,
    PIXEL_GROUP = 8, /* output pixels summed side by side, to hide the latency of an addition */
};

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static inline size_t divide_up(size_t a, size_t b) { return a / b + (a % b != 0); }

/* Saturates, so that one comparison after a chain of products detects any overflow in it. */
static inline size_t times(size_t a, size_t b) { return b && a > SIZE_MAX / b ? SIZE_MAX : a * b; }

/* Some output rows of one image, with its pixels already turned into places in the table. */
typedef struct {
    const float *table;
    const float *bias;       /* readable for a whole vector past any channel */
    const uint32_t *lookups; /* for each padded input pixel, where its table row starts */
    const size_t *taps;      /* for each tap, its distance in lookups from a window's corner */
    size_t tap_count, channels, rows, columns;
    size_t row_step, column_step; /* between the corners of neighbouring windows */
    float *out;
} Band;

/* The inner loops, compiled for one instruction set. */
typedef struct {
    const char *name;
    size_t lanes;
    /* row_bytes, and the address of out when streaming, are multiples of the vector's size. */
    void (*copy_rows)(const uint8_t *pixels, size_t count, const uint8_t *table, size_t row_bytes,
                      uint8_t *out, bool streaming);
    void (*sum_taps)(const Band *band);
    void (*add_floats)(float *to, const float *from, size_t count);
} Level;

/* Narrowest first. A CPU that has one level has all those before it. */
extern const Level *const LEVELS[];
size_t supported_level_count(void);

typedef struct {
    size_t level; /* the widest of LEVELS to use */
    size_t threads;
    bool share_openmp;
} Resources;

void prefer_huge_pages(void *start, size_t bytes);

/* A task runs without the GIL, and returns false if it ran out of memory. */
typedef bool (*Task)(const void *context, size_t index);

/* Looks for an OpenMP runtime that the process has already loaded. */
void find_openmp(void);

/* Runs tasks 0 to count - 1. Call it, and the kernels below, with the GIL held: it is released
   meanwhile. They return false if memory ran out. */
bool run_tasks(Task task, const void *context, size_t count, Resources resources);

typedef struct {
    const uint8_t *pixels, *table;
    size_t count, row_bytes;
    uint8_t *out;
} Expansion;

bool expand(Expansion expansion, Resources resources);

typedef struct {
    size_t size, kernel, stride, padding, out_size;
} Axis;

typedef struct {
    const uint8_t *images; /* [count, planes, y.size, x.size] */
    const float *table;    /* [FOLDED_ROWS, planes, y.kernel, x.kernel, channels] */
    const float *bias;     /* [channels], or NULL */
    float *out;            /* [count, y.out_size, x.out_size, channels] */
    size_t count, planes, channels;
    Axis y, x;
} Convolution;

bool folded_conv(Convolution conv, Resources resources);

/* Forwards, it reads `tables` and `fields`, and writes `pooled` and `winners`. Backwards, it
   reads `winners` and the gradient in `pooled`, and adds gradients to `tables` and `fields`. */
typedef struct {
    const uint8_t *images; /* [count, planes, y.size, x.size] */
    float *tables;  /* [1, or backwards field_count, BYTE_VALUES, planes, y.kernel, x.kernel,
                        channels], with the taps in reverse order */
    float *fields;  /* [field_count, y.out_size, x.out_size, channels], which images take in turn */
    float *pooled;  /* [count, y.out_size / 2, x.out_size / 2, channels] */
    float *winners; /* the same shape: which of a cell's four places was largest */
    size_t count, planes, channels, field_count;
    Axis y, x; /* of stride 1 */
    bool is_backward;
} Pooling;

bool pooled_conv(Pooling conv, Resources resources);

typedef struct {
    const uint8_t *images;      /* [count, values] */
    const uint32_t *words;      /* [count, copies, values] */
    const uint32_t *last_words; /* [cells]: each cell's largest word, ending in UINT32_MAX */
    float *out;                 /* [count, copies, values] */
    size_t count, copies, values, cells;
} Noising;

bool add_noise(Noising noising, Resources resources);

#endif
