/* Isolates tutti's arithmetic from the program's floating-point environment. On any rank, the program may have enabled
 * traps or changed the rounding mode. */
#pragma once

#include <fenv.h>

/* Sets the default environment and returns the previous one. */
static inline fenv_t tutti_fp_environment_reset(void)
{
    fenv_t previous;
    fegetenv(&previous);
    fesetenv(FE_DFL_ENV);
    return previous;
}

static inline void tutti_fp_environment_restore(const fenv_t *previous)
{
    fesetenv(previous);
}

/* Sets the default floating-point environment, and restores the program's at the end of the enclosing block. */
#define TUTTI_USE_DEFAULT_FP_ENVIRONMENT()                                                                             \
    [[gnu::cleanup(tutti_fp_environment_restore), maybe_unused]] fenv_t program_fp_environment =                       \
        tutti_fp_environment_reset()
