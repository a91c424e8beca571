/* Which instruction sets this CPU and its operating system support. */
#include "kernels.h"

extern const Level PORTABLE_LEVEL;

#ifdef X86_64
extern const Level SSE2_LEVEL, AVX_LEVEL, AVX512_LEVEL;

const Level *const LEVELS[] = {&PORTABLE_LEVEL, &SSE2_LEVEL, &AVX_LEVEL, &AVX512_LEVEL};

#ifdef _WIN32
#include <windows.h>
#define HAS_AVX IsProcessorFeaturePresent(PF_AVX_INSTRUCTIONS_AVAILABLE)
#define HAS_AVX512 IsProcessorFeaturePresent(PF_AVX512F_INSTRUCTIONS_AVAILABLE)
#else
#define HAS_AVX __builtin_cpu_supports("avx")
#define HAS_AVX512 __builtin_cpu_supports("avx512f")
#endif

size_t supported_level_count(void) { return !HAS_AVX ? 2 : !HAS_AVX512 ? 3 : 4; }

#else
const Level *const LEVELS[] = {&PORTABLE_LEVEL};

size_t supported_level_count(void) { return 1; }
#endif
