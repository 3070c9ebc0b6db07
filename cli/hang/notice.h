/* The text of a hang notice and of `tutti status`: the ranks grouped by where they are, and then the causes. */
#pragma once

#include "hang/causes.h"

/* Writes a notice of at most 24 lines, unless `job` has made progress within `hang_seconds` or the notice would be no
 * more severe than `printed_severity`. Returns its severity, or TUTTI_HANG_NONE if it has written nothing. */
tutti_hang_severity tutti_hang_print_notice(const tutti_job_snapshot *job, double hang_seconds,
                                            tutti_hang_severity printed_severity, FILE *out);

/* Writes the same for a job in any state. Unless `lists_all_groups` is set, small groups are preferred. */
void tutti_hang_print_status(const tutti_job_snapshot *job, double hang_seconds, bool lists_all_groups, FILE *out);

/* Returns the call site of `snapshot`, such as "solve at grid.c:12". */
tutti_phrase tutti_hang_describe_site(const tutti_rank_snapshot *snapshot);
