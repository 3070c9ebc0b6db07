/* The records to sort: lines, or records of one size. A line includes its line feed; its key does not. */
#pragma once

#include "util/base.h"

#include <string.h>

typedef struct {
    size_t record_bytes; /* 0 for lines, which are their own keys */
    size_t key_offset, key_bytes;
    bool may_span_lines; /* in text, a record may be several whole lines */
} tutti_record_format;

/* Returns the size of `record`, all of which must be in memory. */
static inline size_t tutti_record_get_bytes(const tutti_record_format *format, const char *record)
{
    return format->record_bytes ? format->record_bytes : (size_t)((const char *)rawmemchr(record, '\n') - record) + 1;
}

typedef struct {
    const char *data;
    size_t bytes;
    size_t position; /* in the input of all ranks */
} tutti_record;
