/* A LeNet's first layer in training: a convolution over table rows, then 2×2 max pooling.

   An image's features stay in the cache and are never stored. They start as a field that several
   images share, and each value but 0 adds its window of the table, so black pixels cost nothing.
   A task owns one field and its images, so no sum depends on the thread count. */
#include "kernels.h"

typedef struct {
    Pooling conv;
    const Level *level;
    size_t table_size, field_size, pooled_size; /* in floats */
} Plan;

/* The taps along one axis that carry input `at` to an output: [first, end). */
static void reach(Axis axis, size_t at, size_t *first, size_t *end)
{
    const size_t last_output = at + axis.padding;
    *first = axis.kernel - smaller(axis.kernel, last_output + 1);
    *end = smaller(axis.kernel, axis.out_size + axis.kernel - 1 - last_output);
}

/* Adds each pixel's window of the table to the features, or going backwards, the reverse. */
static void add_windows(const Plan *plan, size_t image, float *table, float *features)
{
    const Pooling *conv = &plan->conv;
    const Axis y = conv->y, x = conv->x;
    const size_t channels = conv->channels, window = y.kernel * x.kernel * channels;
    const uint8_t *pixel = conv->images + image * conv->planes * y.size * x.size;

    for (size_t line = 0; line < conv->planes * y.size; line++) {
        const size_t plane = line / y.size, row = line % y.size;
        size_t top, bottom, left, right;
        reach(y, row, &top, &bottom);
        for (size_t column = 0; column < x.size; column++, pixel++) {
            if (!*pixel)
                continue;
            reach(x, column, &left, &right);
            const size_t run = (right - left) * channels;
            const size_t out_column = column + x.padding + left + 1 - x.kernel;
            for (size_t tap = top; tap < bottom; tap++) {
                const size_t out_row = row + y.padding + tap + 1 - y.kernel;
                float *entries = table + (*pixel * conv->planes + plane) * window +
                                 (tap * x.kernel + left) * channels;
                float *sums = features + (out_row * x.out_size + out_column) * channels;
                if (conv->is_backward)
                    plan->level->add_floats(entries, sums, run);
                else
                    plan->level->add_floats(sums, entries, run);
            }
        }
    }
}

/* Where the corner of a pooled cell lies in the features. */
static size_t corner_of(const Pooling *conv, size_t cell)
{
    const size_t columns = conv->x.out_size / 2;
    return 2 * (cell / columns * conv->x.out_size + cell % columns) * conv->channels;
}

static void pool(const Plan *plan, const float *features, float *pooled, float *winners)
{
    const size_t channels = plan->conv.channels, down = plan->conv.x.out_size * channels;
    for (size_t cell = 0; cell < plan->pooled_size / channels; cell++) {
        const float *top = features + corner_of(&plan->conv, cell), *bottom = top + down;
        for (size_t i = 0; i < channels; i++) {
            const float a = top[i], b = top[channels + i], c = bottom[i], d = bottom[channels + i];
            const float upper = b > a ? b : a, lower = d > c ? d : c;
            const float in_upper = b > a ? 1.0f : 0.0f, in_lower = d > c ? 3.0f : 2.0f;
            pooled[cell * channels + i] = lower > upper ? lower : upper;
            winners[cell * channels + i] = lower > upper ? in_lower : in_upper;
        }
    }
}

static void unpool(const Plan *plan, float *features, const float *pooled, const float *winners)
{
    const size_t channels = plan->conv.channels, down = plan->conv.x.out_size * channels;
    for (size_t cell = 0; cell < plan->pooled_size / channels; cell++) {
        float *corner = features + corner_of(&plan->conv, cell);
        for (int place = 0; place < 4; place++) {
            float *to = corner + (place > 1 ? down : 0) + (place % 2 ? channels : 0);
            for (size_t i = 0; i < channels; i++) {
                const float value = pooled[cell * channels + i];
                to[i] = winners[cell * channels + i] == (float)place ? value : 0.0f;
            }
        }
    }
}

static bool run_field(const void *context, size_t index)
{
    const Plan *plan = context;
    const Pooling *conv = &plan->conv;
    float *field = conv->fields + index * plan->field_size;
    float *features = calloc(plan->field_size, sizeof *features);
    if (!features)
        return false;

    for (size_t image = index; image < conv->count; image += conv->field_count) {
        float *pooled = conv->pooled + image * plan->pooled_size;
        float *winners = conv->winners + image * plan->pooled_size;
        if (conv->is_backward) {
            unpool(plan, features, pooled, winners);
            plan->level->add_floats(field, features, plan->field_size);
            add_windows(plan, image, conv->tables + index * plan->table_size, features);
        } else {
            memcpy(features, field, plan->field_size * sizeof *features);
            add_windows(plan, image, conv->tables, features);
            pool(plan, features, pooled, winners);
        }
    }
    free(features);
    return true;
}

bool pooled_conv(Pooling conv, Resources resources)
{
    const Axis y = conv.y, x = conv.x;
    const Plan plan = {
        .conv = conv,
        .level = LEVELS[resources.level],
        .table_size = BYTE_VALUES * conv.planes * y.kernel * x.kernel * conv.channels,
        .field_size = y.out_size * x.out_size * conv.channels,
        .pooled_size = (y.out_size / 2) * (x.out_size / 2) * conv.channels,
    };
    return run_tasks(run_field, &plan, conv.field_count, resources);
}
