/* The cache line size, and hints to the processor. */
#pragma once

#include <stddef.h>

constexpr size_t TUTTI_CACHE_LINE_BYTES = 64;

/* For each iteration of a spin loop. Leaves the core to its other hardware thread for some tens of nanoseconds. */
static inline void tutti_processor_pause(void)
{
#if defined __x86_64__
    __builtin_ia32_pause();
#elif defined __aarch64__
    __asm__ volatile("isb"); /* most cores ignore `yield` */
#elif defined __powerpc64__
    __asm__ volatile("or 27, 27, 27");
#endif
}

/* On x86-64, __builtin_prefetch fetches a shared copy unless the build targets processors with PREFETCHW. */
static inline void tutti_processor_prefetch_exclusive(const char *address)
{
#ifdef __x86_64__
    __asm__("prefetchw %a0" : : "p"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}
