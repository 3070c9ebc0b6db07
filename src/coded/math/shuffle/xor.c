/* Encodes and decodes XOR packets. Terms start at any address, which rules out ISA-L's aligned xor_gen. */
#include "coded/math/shuffle/xor.h"

#include "util/assertion.h"

#include <string.h>

typedef uint64_t unaligned_vector [[gnu::vector_size(16), gnu::aligned(1), gnu::may_alias]];

/* Reads all `sources` in step and writes `sum` once, one cache line at a time. */
static void xor_sources(char *sum, const char *const *sources, int source_count, size_t bytes)
{
    if (source_count == 1) {
        memcpy(sum, sources[0], bytes);
        return;
    }

    constexpr size_t line_bytes = 4 * sizeof(unaligned_vector);
    size_t offset = 0;
    for (; offset + line_bytes <= bytes; offset += line_bytes) {
        unaligned_vector a = {}, b = {}, c = {}, d = {};
        for (int i = 0; i < source_count; i++) {
            const unaligned_vector *input = (const unaligned_vector *)(sources[i] + offset);
            a ^= input[0];
            b ^= input[1];
            c ^= input[2];
            d ^= input[3];
        }

        unaligned_vector *output = (unaligned_vector *)(sum + offset);
        output[0] = a;
        output[1] = b;
        output[2] = c;
        output[3] = d;
    }
    if (offset == bytes) return;

    memset(sum + offset, 0, bytes - offset);
    for (int i = 0; i < source_count; i++)
        for (size_t tail = offset; tail < bytes; tail++) sum[tail] ^= sources[i][tail];
}

/* Sets `addresses` to byte `offset` of each term, or to nullptr for a term that has ended. Returns the offset, at most
 * `end`, up to which all remaining terms are contiguous. */
static size_t locate_terms(tutti_xor packet, size_t offset, size_t end, const char **addresses)
{
    TUTTI_ASSERT(packet.count <= TUTTI_MAX_TERMS);
    size_t row = packet.row_bytes ? offset / packet.row_bytes : 0;
    size_t offset_in_row = offset - row * packet.row_bytes;
    if (packet.row_bytes) end = MIN(end, (row + 1) * packet.row_bytes);

    for (int i = 0; i < packet.count; i++) {
        const tutti_term *term = &packet.terms[i];
        if (offset >= term->bytes) {
            addresses[i] = nullptr;
            continue;
        }

        size_t row_start = term->rows ? term->rows[row] * packet.row_bytes : 0;
        addresses[i] = term->data + row_start + offset_in_row;
        end = MIN(end, term->bytes);
    }
    return end;
}

/* Compacts `addresses`, and returns the number that remain. */
static int remove_ended_terms(const char **addresses, int count)
{
    int remaining_count = 0;
    for (int i = 0; i < count; i++)
        if (addresses[i]) addresses[remaining_count++] = addresses[i];
    return remaining_count;
}

void tutti_xor_encode(tutti_xor packet, size_t begin, size_t end, char *slice)
{
    size_t offset = begin;
    while (offset < end) {
        const char *addresses[TUTTI_MAX_TERMS];
        size_t run_end = locate_terms(packet, offset, end, addresses);
        int source_count = remove_ended_terms(addresses, packet.count);
        xor_sources(slice + (offset - begin), addresses, source_count, run_end - offset);
        offset = run_end;
    }
}

void tutti_xor_decode(tutti_xor packet, int term_index, size_t begin, size_t end, const char *slice)
{
    end = MIN(end, packet.terms[term_index].bytes);
    size_t offset = begin;
    while (offset < end) {
        const char *addresses[TUTTI_MAX_TERMS];
        size_t run_end = locate_terms(packet, offset, end, addresses);

        /* The missing term is the XOR of the packet and all other terms. */
        char *destination = (char *)addresses[term_index];
        addresses[term_index] = slice + (offset - begin);
        int source_count = remove_ended_terms(addresses, packet.count);
        xor_sources(destination, addresses, source_count, run_end - offset);
        offset = run_end;
    }
}

/* Member k may send at most total_bytes - required_bytes[k], or the other packets would be too short for it. The
 * members that require least may send most, so they are chosen first. */
void tutti_xor_compute_lengths(const size_t *required_bytes, int member_count, size_t *lengths)
{
    size_t required_sum = 0, max_required = 0;
    for (int k = 0; k < member_count; k++) {
        required_sum += required_bytes[k];
        max_required = MAX(max_required, required_bytes[k]);
        lengths[k] = 0;
    }

    size_t receiver_count = MAX(member_count - 1, 1);
    size_t total_bytes = MAX(max_required, howmany(required_sum, receiver_count));
    size_t unassigned_bytes = total_bytes;
    while (unassigned_bytes > 0) {
        int sender = -1;
        for (int k = 0; k < member_count; k++)
            if (!lengths[k] && (sender < 0 || required_bytes[k] < required_bytes[sender])) sender = k;

        lengths[sender] = MIN(unassigned_bytes, total_bytes - required_bytes[sender]);
        unassigned_bytes -= lengths[sender];
    }
}
