/* Non-temporal stores on x86-64. Other processors detect long runs of stores by themselves. */
#include "transport/nontemporal_copy.h"

#include "topology/cpu_topology.h"
#include "util/processor.h"

#include <string.h>

constexpr size_t MIN_NONTEMPORAL_BYTES = 4 << 20;

bool tutti_exceeds_cache_share(size_t bytes, int host_rank_count)
{
    if (bytes < MIN_NONTEMPORAL_BYTES) return false;

    static size_t cache_bytes;
    if (cache_bytes == 0) cache_bytes = MAX(tutti_cpu_get_cache_bytes(TUTTI_CPU_DIRECTORY), 1);
    return bytes >= cache_bytes / host_rank_count;
}

#ifdef __x86_64__
#include <emmintrin.h>

static inline void copy_cache_line(char *destination, const char *source)
{
    for (size_t offset = 0; offset < TUTTI_CACHE_LINE_BYTES; offset += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(destination + offset), _mm_loadu_si128((const __m128i *)(source + offset)));
}

void tutti_copy_nontemporal(char *destination, const char *source, size_t bytes)
{
    size_t unaligned_bytes = MIN(bytes, -(uintptr_t)destination % TUTTI_CACHE_LINE_BYTES);
    memcpy(destination, source, unaligned_bytes);

    size_t offset = unaligned_bytes;
    for (; offset + TUTTI_CACHE_LINE_BYTES <= bytes; offset += TUTTI_CACHE_LINE_BYTES)
        copy_cache_line(destination + offset, source + offset);

    memcpy(destination + offset, source + offset, bytes - offset);
    _mm_sfence();
}
#else
void tutti_copy_nontemporal(char *destination, const char *source, size_t bytes)
{
    memcpy(destination, source, bytes);
}
#endif
