/* Giving all ranks the winners that earlier jobs have found. */
#pragma once

#include "comm/context.h"

/* Collective. Rank 0 reads the records for this layout and this native MPI, which then stay fixed for the whole job. */
void tutti_tuning_records_load(const tutti_context *context);
