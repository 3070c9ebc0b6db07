/* The bits that docs/sums.md promises for a sum of doubles, computed from all ranks' terms in one place. */
#pragma once

#include "topology/layout.h"

/* `terms` has one term for each rank. `total_bytes` is the size of the call's vector, or of all its blocks. */
double reference_sum_compute(const tutti_layout *layout, const double *terms, size_t total_bytes);
