/* An encoding that omits runs of zero bytes from a message. It preserves every bit, so -0.0 is not omitted. An encoded
 * message is always shorter than its data, which is how a receiver that knows the data's length recognises it. */
#pragma once

#include "util/base.h"

/* Whether encoding `data` is expected to save time on a link of `link_rate` bytes per second. Reads only a sample. */
bool tutti_zero_runs_should_encode(const char *data, size_t bytes, double link_rate);

/* The same for returning `result_bytes` of a reduction as deltas (engine/deltas.c), given this rank's `terms`. */
bool tutti_zero_runs_should_send_deltas(const char *terms, size_t term_bytes, size_t result_bytes, double link_rate);

/* Returns the encoded length. If there is no run to omit, it copies `data` and returns `bytes`, which must be below
 * 4 GiB. `encoded` has capacity for `bytes`, and may equal `data`. */
size_t tutti_zero_runs_encode(char *encoded, const char *data, size_t bytes);

/* Expands the first `encoded_bytes` of `buffer` in place to `bytes`. Returns false if they do not encode that length.
 */
[[nodiscard]] bool tutti_zero_runs_decode(char *buffer, size_t encoded_bytes, size_t bytes);
