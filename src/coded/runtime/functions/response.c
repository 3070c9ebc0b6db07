/* Allocating responses, and adding up the terms of a sum. */
#include "coded/runtime/functions/response.h"

#include <stdckdint.h>
#include <stdio.h>
#include <string.h>

tutti_response *tutti_response_create(size_t data_bytes, const char *text)
{
    tutti_response header = {.kind = TUTTI_RESPONSE_RESULT, .data_bytes = data_bytes, .text_bytes = strlen(text) + 1};
    if (data_bytes / TUTTI_WORD_BYTES + header.text_bytes > TUTTI_MAX_MESSAGE_WORDS) return nullptr;

    tutti_response *response = tutti_allocate_large(tutti_response_count_words(&header) * TUTTI_WORD_BYTES);
    if (!response) return nullptr;

    *response = header;
    memcpy(tutti_response_get_text(response), text, header.text_bytes);
    return response;
}

tutti_response *tutti_response_fail(tutti_response *result, tutti_status status, const char *message)
{
    bool has_details = result && !result->is_term && !result->is_block;
    tutti_response *failure = tutti_response_create(has_details ? result->data_bytes : 0, message);
    if (failure) failure->status = status;
    if (failure && has_details)
        memcpy(tutti_response_get_data(failure), tutti_response_get_data(result), result->data_bytes);

    free(result);
    return failure;
}

static bool have_equal_layouts(const tutti_response *a, const tutti_response *b)
{
    return a->real_count == b->real_count && a->integer_count == b->integer_count &&
           strcmp(tutti_response_get_text(a), tutti_response_get_text(b)) == 0;
}

static tutti_error describe_layout(const tutti_response *term)
{
    tutti_error description;
    if (*tutti_response_get_text(term))
        tutti_error_set(&description, "%.180s", tutti_response_get_text(term));
    else
        tutti_error_set(&description, "%zu reals and %zu integers", term->real_count, term->integer_count);
    return description;
}

static tutti_status add_term(tutti_response *total, const tutti_response *term, tutti_error *error)
{
    if (!have_equal_layouts(total, term))
        return tutti_fail(error, TUTTI_INVALID, "the result for shard %ld is %s, but for shard %ld it is %s",
                          term->reply.block, describe_layout(term).message, total->reply.block,
                          describe_layout(total).message);

    double *restrict total_reals = tutti_response_get_data(total);
    const double *restrict term_reals = tutti_response_get_data(term);
    for (size_t i = 0; i < total->real_count; i++) total_reals[i] += term_reals[i];

    int64_t *total_integers = (int64_t *)(total_reals + total->real_count);
    const int64_t *term_integers = (const int64_t *)(term_reals + term->real_count);
    for (size_t i = 0; i < total->integer_count; i++)
        if (ckd_add(&total_integers[i], total_integers[i], term_integers[i]))
            return tutti_fail(error, TUTTI_LIMIT, "adding the result for shard %ld overflows a 64-bit integer",
                              term->reply.block);

    total->shard_count += term->shard_count;
    return TUTTI_OK;
}

tutti_status tutti_term_accumulate(tutti_response **total, tutti_response *term, tutti_error *error)
{
    if (!*total) {
        *total = term;
        return TUTTI_OK;
    }

    tutti_status status = add_term(*total, term, error);
    free(term);
    return status;
}
