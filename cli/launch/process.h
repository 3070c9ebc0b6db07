/* Running a launcher to ask it something. */
#pragma once

#include "launch/argument_list.h"

/* Returns whether `output`, which it may overwrite, holds everything that the caller needs. */
typedef bool tutti_output_predicate(char *output);

/* Runs `command` without input. `*output` gets its standard output and standard error, for free(), also after a
 * failure. Succeeds if the command exits with 0 within `timeout_seconds`, or if `is_complete`, which may be null,
 * accepts its output. A command that lingers after that is terminated. It also ends when this process does. */
tutti_status tutti_process_capture(const tutti_argument_list *command, double timeout_seconds,
                                   tutti_output_predicate *is_complete, char **output, tutti_error *error);
