/* A view maps a schedule's buffer of packed bytes to extents of memory, each contiguous or laid out by a typemap. */
#pragma once

#include "datatype/typemap.h"

/* A range of packed bytes. Without a `typemap`, they are contiguous at `address`. With one, `address` is the base of an
 * array, and the range starts at its packed byte `packed_offset`. */
typedef struct {
    char *address;
    size_t bytes, packed_offset;
    const tutti_typemap *typemap;
} tutti_span;

typedef struct {
    tutti_span span;
    size_t end; /* of the span's range in the view */
} tutti_view_extent;

typedef struct {
    tutti_view_extent *extents;
    int extent_count;
} tutti_buffer_view;

static inline tutti_span tutti_span_from_address(const void *address, size_t bytes)
{
    return (tutti_span){.address = (char *)address, .bytes = bytes};
}

/* Returns a range of `span`, clipped to its length. */
static inline tutti_span tutti_span_slice(tutti_span span, size_t offset, size_t bytes)
{
    offset = MIN(offset, span.bytes);
    bytes = MIN(bytes, span.bytes - offset);
    if (span.typemap) return (tutti_span){span.address, bytes, span.packed_offset + offset, span.typemap};
    return tutti_span_from_address(tutti_address_add(span.address, (ptrdiff_t)offset), bytes);
}

/* Copies the length of the shorter span. The spans may be identical, but must not overlap otherwise. */
void tutti_span_copy(tutti_span destination, tutti_span source);

/* Appends `span`, and merges it with the last extent if they are adjacent. `extents` must have the capacity. */
static inline void tutti_view_append(tutti_buffer_view *view, tutti_span span)
{
    if (span.bytes == 0) return;

    size_t start = 0;
    if (view->extent_count > 0) {
        tutti_view_extent *last = &view->extents[view->extent_count - 1];
        bool are_contiguous = !span.typemap && !last->span.typemap;
        if (are_contiguous && last->span.address + last->span.bytes == span.address) {
            last->span.bytes += span.bytes;
            last->end += span.bytes;
            return;
        }
        start = last->end;
    }

    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a view that is appended to has extents
    view->extents[view->extent_count] = (tutti_view_extent){span, start + span.bytes};
    view->extent_count++;
}

/* Appends the bytes of `span` from `origin` on, and then those before `origin`. */
static inline void tutti_view_append_rotated(tutti_buffer_view *view, tutti_span span, size_t origin)
{
    tutti_view_append(view, tutti_span_slice(span, origin, span.bytes));
    tutti_view_append(view, tutti_span_slice(span, 0, origin));
}

/* Returns the longest prefix of a range that lies in one extent. The range must not be empty. */
static inline tutti_span tutti_view_find(const tutti_buffer_view *view, size_t offset, size_t bytes)
{
    int low = 0, high = view->extent_count - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if (view->extents[middle].end <= offset)
            low = middle + 1;
        else
            high = middle;
    }

    const tutti_view_extent *extent = &view->extents[low];
    size_t extent_start = extent->end - extent->span.bytes;
    return tutti_span_slice(extent->span, offset - extent_start, bytes);
}

/* Copy between a span and the view's bytes from `offset` on. */
void tutti_view_read(const tutti_buffer_view *view, size_t offset, tutti_span destination);
void tutti_view_write(const tutti_buffer_view *view, size_t offset, tutti_span source);
