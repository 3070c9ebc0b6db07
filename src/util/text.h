/* Reading text files with any line endings and an optional byte-order mark, and quoting text for a shell. */
#pragma once

#include "util/base.h"

#include <stdio.h>

/* Reads a whole file or pipe of at most `max_bytes` into `*text`, which the caller frees. Error messages call the file
 * `description`, for example "cluster file". */
tutti_status tutti_text_read(const char *path, const char *description, size_t max_bytes, char **text,
                             tutti_error *error);

/* Like tutti_text_read, for `count` bytes in memory. Error messages call them `origin`. */
tutti_status tutti_text_copy(const char *bytes, size_t count, const char *origin, char **text, tutti_error *error);

/* Returns the line at `*cursor`, terminated in place before its '#' comment and trailing blanks.
 * Advances `*cursor` to the next line. */
char *tutti_text_next_line(char **cursor);

/* Writes `word` as one shell word, in quotes if it needs them. */
void tutti_text_quote(FILE *out, const char *word);
