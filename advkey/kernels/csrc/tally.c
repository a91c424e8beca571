/* The folded convolution in reverse: sums the window at each pixel into its byte value's row. */
#include "kernels.h"

static void add_to(float *restrict sums, const float *restrict values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] += values[i];
}

/* A task owns one plane and one row of the window, so no sum depends on the thread count. */
static bool tally_row(const void *context, size_t index)
{
    const Tally *tally = context;
    const Axis y = tally->y, x = tally->x;
    const size_t plane = index / y.kernel, window_row = index % y.kernel;
    const size_t run = x.kernel * tally->channels;
    float *sums = tally->out + index * BYTE_VALUES * run;
    memset(sums, 0, BYTE_VALUES * run * sizeof *sums);

    for (size_t image = 0; image < tally->count; image++)
        for (size_t row = 0; row < y.size; row++) {
            const uint8_t *pixels =
                tally->images + ((image * tally->planes + plane) * y.size + row) * x.size;
            const float *field = tally->field + (image * y.out_size + row + window_row) *
                                                    x.out_size * tally->channels;
            for (size_t column = 0; column < x.size; column++)
                add_to(sums + pixels[column] * run, field + column * tally->channels, run);
        }
    return true;
}

bool tally_windows(Tally tally, Resources resources)
{
    return run_tasks(tally_row, &tally, tally.planes * tally.y.kernel, resources);
}
