/* The inner loops, written once. Each level_*.c includes this after defining LANES, TARGET, the
   type Vector, and load, add, store, store_first, stream and finish_streaming. */

#define VECTOR_BYTES (LANES * sizeof(float))

#define COPY_ROWS(put, row_bytes)                                 \
    for (size_t i = 0; i < count; i++, out += (row_bytes)) {      \
        const uint8_t *row = table + pixels[i] * (row_bytes);     \
        for (size_t at = 0; at < (row_bytes); at += VECTOR_BYTES) \
            put(out + at, load(row + at));                        \
    }

TARGET static void copy_rows(const uint8_t *pixels, size_t count, const uint8_t *table,
                             size_t row_bytes, uint8_t *out, bool streaming)
{
    if (streaming) {
        COPY_ROWS(stream, row_bytes)
        finish_streaming();
    } else if (row_bytes == VECTOR_BYTES) { /* a digest: the inner loop compiles away */
        COPY_ROWS(store, VECTOR_BYTES)
    } else {
        COPY_ROWS(store, row_bytes)
    }
}

/* Unrolled by name, so that the sums stay in registers under any compiler. */
#define EACH_PIXEL(step) step(0) step(1) step(2) step(3) step(4) step(5) step(6) step(7)

/* Computes one vector of channels for a group of windows, and stores the first `pixels`. */
TARGET static inline void sum_group(const Band *band, const uint32_t *const *corners,
                                    size_t channel, size_t pixels, float *out)
{
    const size_t channels = band->channels, lanes = channels - channel;
    const size_t *tap = band->taps, *end = tap + band->tap_count;
    const float *entries = band->table + channel;

#define START(p) Vector sum##p = load(band->bias + channel);
    EACH_PIXEL(START)
    for (; tap < end; tap++, entries += channels) {
#define ACCUMULATE(p) sum##p = add(sum##p, load(entries + corners[p][*tap]));
        EACH_PIXEL(ACCUMULATE)
    }
#define FINISH(p)                                             \
    if (p < pixels && lanes >= LANES)                         \
        store(out + p * channels + channel, sum##p);          \
    else if (p < pixels)                                      \
        store_first(out + p * channels + channel, sum##p, lanes);
    EACH_PIXEL(FINISH)
}

TARGET static void sum_taps(const Band *shared)
{
    const Band band = *shared; /* a local copy cannot alias the stores */
    const size_t total = band.rows * band.columns;
    size_t row = 0, column = 0;

    for (size_t first = 0; first < total; first += PIXEL_GROUP) {
        const uint32_t *corners[PIXEL_GROUP];
        for (size_t p = 0; p < PIXEL_GROUP; p++) {
            corners[p] = band.lookups + row * band.row_step + column * band.column_step;
            /* A short last group repeats its final window. */
            if (first + p + 1 < total && ++column == band.columns) {
                column = 0;
                row++;
            }
        }
        for (size_t channel = 0; channel < band.channels; channel += LANES)
            sum_group(&band, corners, channel, total - first, band.out + first * band.channels);
    }
}

TARGET static void add_floats(float *to, const float *from, size_t count)
{
    size_t at = 0;
    for (; at + LANES <= count; at += LANES)
        store(to + at, add(load(to + at), load(from + at)));
    for (; at < count; at++)
        to[at] += from[at];
}
