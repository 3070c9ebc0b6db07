/* Which GPUs the job can use, and what the native MPI does with their memory. */
#pragma once

#include "comm/context.h"

/* Collective over `comm`. Loads the CUDA driver if `settings` allow it, but does not initialise it. */
tutti_gpu_support tutti_gpu_detect_support(MPI_Comm comm, const tutti_settings *settings);
