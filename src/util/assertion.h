/* Assertions of internal invariants. Test builds check them; release builds compile them to nothing. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#ifdef TUTTI_ASSERTIONS
constexpr bool TUTTI_CHECKS_ASSERTIONS = true;
#else
constexpr bool TUTTI_CHECKS_ASSERTIONS = false;
#endif

[[noreturn, gnu::cold]] static inline void tutti_assertion_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "tutti: %s:%d: assertion failed: %s\n", file, line, condition);
    abort();
}

/* `condition` must have no side effect. It is compiled in every build, but evaluated only in test builds. */
#define TUTTI_ASSERT(condition)                                                                                        \
    (TUTTI_CHECKS_ASSERTIONS && !(condition) ? tutti_assertion_fail(#condition, __FILE__, __LINE__) : (void)0)
