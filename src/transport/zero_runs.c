/* The encoding is a sequence of literal runs, each followed by a token with its length and that of the zero run after
 * it. A zero run consists of whole chunks, and is longer than two tokens. So no prefix of the encoding is longer than
 * its data, which lets the encoder work in place forwards, and the decoder backwards. */
#include "transport/zero_runs.h"

#include "util/assertion.h"

#include <string.h>

constexpr size_t CHUNK_BYTES = 32;
constexpr size_t SAMPLE_COUNT = 16;

/* A shorter message fits into one Ethernet frame, and its time is mostly latency. */
constexpr size_t MIN_MESSAGE_BYTES = 1 << 10;

/* A low estimate for encoding and decoding together, in bytes of data per second. */
constexpr double CODEC_RATE = 4e9;

/* Deltas take three more passes over the data, and save at most half of what remains without the zeros. */
constexpr double DELTA_COST_RATIO = 4;

constexpr double MIN_ZERO_FRACTION = 0.125;

typedef struct {
    uint32_t literal_bytes, zero_bytes;
} run_token;
static_assert(CHUNK_BYTES > 2 * sizeof(run_token));

static bool is_zero_chunk(const char *chunk)
{
    uint64_t words[CHUNK_BYTES / sizeof(uint64_t)];
    memcpy(words, chunk, sizeof words);

    uint64_t set_bits = 0;
    for (int i = 0; i < TUTTI_COUNT(words); i++) set_bits |= words[i];
    return set_bits == 0;
}

bool tutti_zero_runs_should_encode(const char *data, size_t bytes, double link_rate)
{
    double required_fraction = MAX(link_rate / CODEC_RATE, MIN_ZERO_FRACTION);
    if (bytes < MIN_MESSAGE_BYTES || bytes > UINT32_MAX || required_fraction > 1) return false;

    /* Each sample has another offset in its interval, so that periodic data does not alias with the sampling. */
    size_t chunk_count = bytes / CHUNK_BYTES;
    size_t interval = chunk_count / SAMPLE_COUNT;
    int zero_count = 0;
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        size_t chunk_index = i * chunk_count / SAMPLE_COUNT + i * i % interval;
        zero_count += is_zero_chunk(data + chunk_index * CHUNK_BYTES);
    }
    return zero_count >= required_fraction * SAMPLE_COUNT;
}

bool tutti_zero_runs_should_send_deltas(const char *terms, size_t term_bytes, size_t result_bytes, double link_rate)
{
    return result_bytes >= MIN_MESSAGE_BYTES &&
           tutti_zero_runs_should_encode(terms, term_bytes, DELTA_COST_RATIO * link_rate);
}

/* Returns the offset of the first chunk from `offset` on that differs from `is_zero`, or `end`. */
static size_t skip_chunks(const char *data, size_t offset, size_t end, bool is_zero)
{
    while (offset < end && is_zero_chunk(data + offset) == is_zero) offset += CHUNK_BYTES;
    return offset;
}

size_t tutti_zero_runs_encode(char *encoded, const char *data, size_t bytes)
{
    size_t chunks_end = bytes - bytes % CHUNK_BYTES;
    size_t encoded_bytes = 0;
    for (size_t offset = 0; offset < bytes;) {
        size_t literal_end = skip_chunks(data, offset, chunks_end, false);
        size_t zero_end = skip_chunks(data, literal_end, chunks_end, true);
        if (literal_end == chunks_end && offset == 0) {
            memmove(encoded, data, bytes);
            return bytes;
        }
        if (literal_end == chunks_end) {
            literal_end = bytes;
            zero_end = bytes;
        }

        run_token token = {(uint32_t)(literal_end - offset), (uint32_t)(zero_end - literal_end)};
        TUTTI_ASSERT(encoded_bytes + token.literal_bytes + sizeof token < zero_end);
        memmove(encoded + encoded_bytes, data + offset, token.literal_bytes);
        memcpy(encoded + encoded_bytes + token.literal_bytes, &token, sizeof token);
        encoded_bytes += token.literal_bytes + sizeof token;
        offset = zero_end;
    }
    return encoded_bytes;
}

bool tutti_zero_runs_decode(char *buffer, size_t encoded_bytes, size_t bytes)
{
    while (encoded_bytes >= sizeof(run_token) && encoded_bytes <= bytes) {
        run_token token;
        encoded_bytes -= sizeof token;
        memcpy(&token, buffer + encoded_bytes, sizeof token);
        if (token.literal_bytes > encoded_bytes || token.zero_bytes > bytes - encoded_bytes) return false;

        bytes -= token.zero_bytes;
        memset(buffer + bytes, 0, token.zero_bytes);

        bytes -= token.literal_bytes;
        encoded_bytes -= token.literal_bytes;
        memmove(buffer + bytes, buffer + encoded_bytes, token.literal_bytes);
    }
    return encoded_bytes == 0 && bytes == 0;
}
