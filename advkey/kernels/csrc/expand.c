/* Replaces each byte by its row of a table. */
#include "kernels.h"

enum {
    TASK_PIXELS = 4096,
    THREADED_BYTES = 256 << 10, /* below this, waking a thread costs more than it saves */
    STREAMED_BYTES = 32 << 20,  /* from here on the output would not stay in the cache anyway */
};

typedef struct {
    Expansion expansion;
    const Level *level; /* NULL if no vector divides a row */
    bool streaming;
} Plan;

static void copy_odd_rows(const uint8_t *pixels, size_t count, const uint8_t *table,
                          size_t row_bytes, uint8_t *out)
{
#define COPY(size)                                                  \
    for (size_t i = 0; i < count; i++)                              \
        memcpy(out + i * (size), table + pixels[i] * (size), size); \
    break

    /* A constant size turns memcpy into one or two moves. */
    switch (row_bytes) {
    case 1: COPY(1);
    case 2: COPY(2);
    case 3: COPY(3);
    case 4: COPY(4);
    case 6: COPY(6);
    case 8: COPY(8);
    case 12: COPY(12);
    default: COPY(row_bytes);
    }
}

static bool expand_part(const void *context, size_t index)
{
    const Plan *plan = context;
    const Expansion *all = &plan->expansion;
    const size_t first = index * TASK_PIXELS, count = smaller(TASK_PIXELS, all->count - first);
    const uint8_t *pixels = all->pixels + first;
    uint8_t *out = all->out + first * all->row_bytes;

    if (plan->level)
        plan->level->copy_rows(pixels, count, all->table, all->row_bytes, out, plan->streaming);
    else
        copy_odd_rows(pixels, count, all->table, all->row_bytes, out);
    return true;
}

static const Level *widest_dividing(size_t bytes, size_t widest)
{
    for (size_t index = widest + 1; index-- > 0;)
        if (bytes % (LEVELS[index]->lanes * sizeof(float)) == 0)
            return LEVELS[index];
    return NULL;
}

bool expand(Expansion expansion, Resources resources)
{
    const size_t bytes = expansion.count * expansion.row_bytes;
    Plan plan = {expansion, NULL, false};

    if (bytes >= STREAMED_BYTES) /* a non-temporal store needs an aligned address */
        plan.level = widest_dividing(expansion.row_bytes | (uintptr_t)expansion.out,
                                     resources.level);
    plan.streaming = plan.level != NULL;
    if (!plan.streaming)
        plan.level = widest_dividing(expansion.row_bytes, resources.level);
    if (bytes < THREADED_BYTES)
        resources.threads = 1;
    prefer_huge_pages(expansion.out, bytes);
    return run_tasks(expand_part, &plan, divide_up(expansion.count, TASK_PIXELS), resources);
}
