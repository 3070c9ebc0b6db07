/* The root's side of one product, computed by the workers or locally. */
#pragma once

#include "coded/math/result_assembly.h"
#include "coded/runtime/distribution.h"

/* Creates the MULTIPLY command of the next product, whose data has `operand_row_count` rows. Fails if that data or a
 * block of the result would not fit in a message. */
[[nodiscard]] tutti_status tutti_collection_create_command(const tutti_distribution *distribution,
                                                           tutti_assembly *assembly, size_t operand_row_count,
                                                           tutti_worker_command *command, tutti_error *error);

/* Collects the replies to `command` until the result is complete, then stops the workers. */
[[nodiscard]] tutti_status tutti_collection_run(tutti_distribution *distribution, tutti_assembly *assembly,
                                                const tutti_worker_command *command, tutti_error *error);

/* Computes the product on the root. */
[[nodiscard]] tutti_status tutti_collection_run_locally(tutti_team *team, tutti_assembly *assembly, tutti_error *error);

/* Frees `assembly`, and completes the team's progress. */
void tutti_collection_finish(tutti_team *team, tutti_assembly *assembly);

/* Turns a `status` from `assembly` into the call's status and message. */
[[nodiscard]] tutti_status tutti_collection_describe_status(const tutti_assembly *assembly, tutti_status status,
                                                            tutti_error *error);
