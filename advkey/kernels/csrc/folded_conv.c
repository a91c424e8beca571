/* A convolution over table rows, computed as one lookup a tap, a band of output rows at a time. */
#include "kernels.h"

enum {
    BAND_PIXELS = 1024,        /* keeps a band's lookups in the first-level cache */
    THREADED_LOADS = 64 << 10, /* below this, waking a thread costs more than it saves */
};

typedef struct {
    Convolution conv;
    const Level *level;
    size_t band_rows, bands; /* output rows in a band, and bands in an image */
    size_t height, width;    /* of the padded input that a full band reads */
    Band common;             /* the fields that all bands share */
} Plan;

/* Padded input pixels under this many neighbouring windows. */
static size_t span(Axis axis, size_t windows) { return (windows - 1) * axis.stride + axis.kernel; }

/* Fills one padded row. `pixels` is NULL above and below the image. */
static void look_up_row(const uint8_t *pixels, Axis x, uint32_t row_floats, uint32_t *lookups)
{
    for (size_t i = 0; i < x.size + 2 * x.padding; i++)
        lookups[i] = BYTE_VALUES * row_floats;
    if (pixels)
        for (size_t i = 0; i < x.size; i++)
            lookups[x.padding + i] = pixels[i] * row_floats;
}

static bool convolve_band(const void *context, size_t index)
{
    const Plan *plan = context;
    const Convolution *conv = &plan->conv;
    const Axis y = conv->y, x = conv->x;
    const size_t image = index / plan->bands, first_row = index % plan->bands * plan->band_rows;
    uint32_t *lookups = malloc(conv->planes * plan->height * plan->width * sizeof *lookups);
    if (!lookups)
        return false;

    Band band = plan->common;
    band.lookups = lookups;
    band.rows = smaller(plan->band_rows, y.out_size - first_row);
    band.out = conv->out + (image * y.out_size + first_row) * x.out_size * conv->channels;

    for (size_t plane = 0; plane < conv->planes; plane++) {
        const uint8_t *pixels = conv->images + (image * conv->planes + plane) * y.size * x.size;
        for (size_t row = 0; row < span(y, band.rows); row++) {
            /* Above the image this wraps around, and so fails the same test as below it. */
            const size_t source = first_row * y.stride + row - y.padding;
            look_up_row(source < y.size ? pixels + source * x.size : NULL, x,
                        (uint32_t)(band.tap_count * band.channels),
                        lookups + (plane * plan->height + row) * plan->width);
        }
    }
    plan->level->sum_taps(&band);
    free(lookups);
    return true;
}

static void list_taps(const Plan *plan, size_t *taps)
{
    for (size_t plane = 0; plane < plan->conv.planes; plane++)
        for (size_t row = 0; row < plan->conv.y.kernel; row++)
            for (size_t column = 0; column < plan->conv.x.kernel; column++)
                *taps++ = (plane * plan->height + row) * plan->width + column;
}

/* A vector wider than the channels would only load more cache lines. */
static const Level *narrowest_covering(size_t channels, size_t widest)
{
    while (widest > 1 && LEVELS[widest - 1]->lanes >= channels)
        widest--;
    return LEVELS[widest];
}

bool folded_conv(Convolution conv, Resources resources)
{
    const size_t tap_count = conv.planes * conv.y.kernel * conv.x.kernel;
    Plan plan = {.conv = conv, .level = narrowest_covering(conv.channels, resources.level)};
    plan.band_rows = smaller(divide_up(BAND_PIXELS, conv.x.out_size), conv.y.out_size);
    plan.bands = divide_up(conv.y.out_size, plan.band_rows);
    plan.height = span(conv.y, plan.band_rows);
    plan.width = conv.x.size + 2 * conv.x.padding;
    if (times(times(conv.planes, plan.height), plan.width) > PY_SSIZE_T_MAX / sizeof(uint32_t))
        return false;

    const size_t pixels = conv.count * conv.y.out_size * conv.x.out_size;
    if (times(pixels, tap_count * divide_up(conv.channels, plan.level->lanes)) < THREADED_LOADS)
        resources.threads = 1;
    prefer_huge_pages(conv.out, pixels * conv.channels * sizeof(float));

    size_t *taps = calloc(tap_count, sizeof *taps);
    float *bias = calloc(conv.channels + MAX_LANES, sizeof *bias);
    bool done = false;
    if (taps && bias) {
        list_taps(&plan, taps);
        if (conv.bias)
            memcpy(bias, conv.bias, conv.channels * sizeof *bias);
        plan.common = (Band){
            .table = conv.table,
            .bias = bias,
            .taps = taps,
            .tap_count = tap_count,
            .channels = conv.channels,
            .columns = conv.x.out_size,
            .row_step = conv.y.stride * plan.width,
            .column_step = conv.x.stride,
        };
        done = run_tasks(convolve_band, &plan, conv.count * plan.bands, resources);
    }
    free(taps);
    free(bias);
    return done;
}
