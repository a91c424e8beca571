/* Faulting in a new output 4 KB at a time takes many times longer than computing it. */
#include "kernels.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

enum { HUGE_PAGE_BYTES = 2 << 20 };

void prefer_huge_pages(void *start, size_t bytes)
{
#ifdef MADV_HUGEPAGE
    if (bytes < 2 * HUGE_PAGE_BYTES)
        return;
    /* Whole pages inside the buffer only. It is a hint, so a refusal does not matter. */
    const size_t skipped = -(uintptr_t)start % HUGE_PAGE_BYTES;
    (void)madvise((char *)start + skipped, (bytes - skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES,
                  MADV_HUGEPAGE);
#else
    (void)start, (void)bytes;
#endif
}
