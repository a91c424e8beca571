/* Turns uniform 32-bit words into whole levels of noise by an inverse CDF, and adds an image. */
#include "kernels.h"

enum { BLOCK = 1024, GUIDE_BITS = 15, GUIDE_SHIFT = 32 - GUIDE_BITS, THREADED_VALUES = 1 << 16 };

typedef struct {
    Noising noising;
    uint16_t guide[1 << GUIDE_BITS]; /* for a word's top bits, the first cell that it may be in */
} Plan;

static bool add_to_copy(const void *context, size_t index)
{
    const Plan *plan = context;
    const Noising all = plan->noising;
    const uint8_t *image = all.images + index / all.copies * all.values;
    const uint32_t *words = all.words + index * all.values;
    float *out = all.out + index * all.values;
    const int32_t lowest = -(int32_t)(all.cells / 2);

    for (size_t start = 0; start < all.values; start += BLOCK) {
        const size_t count = all.values - start < BLOCK ? all.values - start : BLOCK;
        uint16_t cells[BLOCK];
        for (size_t at = 0; at < count; at++) {
            const uint32_t word = words[start + at];
            size_t cell = plan->guide[word >> GUIDE_SHIFT];
            while (word > all.last_words[cell])
                cell++;
            cells[at] = (uint16_t)cell;
        }
        /* A loop of its own, so that it is vectorised. It sums integers, so that no rounding can
           tell the image from the noise. */
        for (size_t at = 0; at < count; at++)
            out[start + at] = (float)(image[start + at] + lowest + cells[at]) * (1.0f / 255);
    }
    return true;
}

bool add_noise(Noising noising, Resources resources)
{
    Plan plan;
    plan.noising = noising;
    uint32_t bucket = 0;
    for (size_t cell = 0; cell < noising.cells; cell++)
        for (; bucket <= noising.last_words[cell] >> GUIDE_SHIFT; bucket++)
            plan.guide[bucket] = (uint16_t)cell;
    if (noising.count * noising.copies * noising.values < THREADED_VALUES)
        resources.threads = 1;
    return run_tasks(add_to_copy, &plan, noising.count * noising.copies, resources);
}
