/* The traffic that earlier launches of a program left in the cache. */
#pragma once

#include "launch/launch_line.h"
#include "launch/recording.h"

/* Adds the option of `tutti run` that makes the job store its traffic. */
void tutti_learning_add_option(const tutti_launch_line *line, tutti_argument_list *run_options);

/* Loads the traffic of the last launch with the same programs, arguments and `rank_count`, or else of the last one with
 * any arguments. Returns false if there is none. Free `traffic` in either case. */
bool tutti_learning_load(const tutti_launch_line *line, int rank_count, tutti_recording *traffic);
