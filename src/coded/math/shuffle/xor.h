/* XOR packets. A packet has one term for each receiver, and each receiver already has all terms but its own. */
#pragma once

#include "util/base.h"

constexpr int TUTTI_MAX_TERMS = 64;

/* The data in a packet for one receiver. All terms start at the packet's first byte; shorter ones are zero-padded. */
typedef struct {
    int receiver;
    size_t bytes;
    char *data;      /* this rank's copy or, on the receiver, the destination */
    const int *rows; /* if not nullptr, the term is the concatenation of these rows of `data` */
} tutti_term;

typedef struct {
    const tutti_term *terms;
    int count;
    size_t row_bytes; /* nonzero if all terms have `rows`; zero if none has */
} tutti_xor;

/* Writes the bytes [begin, end) of `packet` to `slice`. */
void tutti_xor_encode(tutti_xor packet, size_t begin, size_t end, char *slice);

/* Recovers the part of term `term_index` that lies in `slice`, which has the bytes [begin, end) of `packet`. */
void tutti_xor_decode(tutti_xor packet, int term_index, size_t begin, size_t end, const char *slice);

/* In a group of at least two, member k needs required_bytes[k] that all others have, and receives all packets but its
 * own. Sets the length of each member's packet so that their sum is minimal: the larger of max(required_bytes) and
 * ceil(sum(required_bytes) / (member_count - 1)). Among such lengths, chooses those with the fewest packets. */
void tutti_xor_compute_lengths(const size_t *required_bytes, int member_count, size_t *lengths);
