/* Sums of 16-bit reals. Each addition is rounded to nearest even, and NaNs are chosen as in the wider types. */
#pragma once

#include "reduction/kernels.h"

tutti_kernel *tutti_half_get_sum_kernel(bool is_bfloat16, tutti_instruction_set instructions);
