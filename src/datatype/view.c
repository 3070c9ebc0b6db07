/* Copying between spans and views. */
#include "datatype/view.h"

#include <string.h>

constexpr size_t BOUNCE_BUFFER_BYTES = 8 << 10;

static void copy_between_typemaps(tutti_span destination, tutti_span source, size_t bytes)
{
    char packed[BOUNCE_BUFFER_BYTES];
    for (size_t done_bytes = 0; done_bytes < bytes; done_bytes += sizeof packed) {
        size_t chunk_bytes = MIN(bytes - done_bytes, sizeof packed);
        tutti_typemap_pack(source.typemap, source.address, source.packed_offset + done_bytes, chunk_bytes, packed);
        tutti_typemap_unpack(destination.typemap, destination.address, destination.packed_offset + done_bytes,
                             chunk_bytes, packed);
    }
}

void tutti_span_copy(tutti_span destination, tutti_span source)
{
    size_t bytes = MIN(destination.bytes, source.bytes);
    if (bytes == 0) return;

    if (destination.typemap && source.typemap)
        copy_between_typemaps(destination, source, bytes);
    else if (destination.typemap)
        tutti_typemap_unpack(destination.typemap, destination.address, destination.packed_offset, bytes,
                             source.address);
    else if (source.typemap)
        tutti_typemap_pack(source.typemap, source.address, source.packed_offset, bytes, destination.address);
    else if (destination.address != source.address)
        memmove(destination.address, source.address, bytes);
}

void tutti_view_read(const tutti_buffer_view *view, size_t offset, tutti_span destination)
{
    for (size_t done_bytes = 0; done_bytes < destination.bytes;) {
        tutti_span source = tutti_view_find(view, offset + done_bytes, destination.bytes - done_bytes);
        tutti_span_copy(tutti_span_slice(destination, done_bytes, source.bytes), source);
        done_bytes += source.bytes;
    }
}

void tutti_view_write(const tutti_buffer_view *view, size_t offset, tutti_span source)
{
    for (size_t done_bytes = 0; done_bytes < source.bytes;) {
        tutti_span destination = tutti_view_find(view, offset + done_bytes, source.bytes - done_bytes);
        tutti_span_copy(destination, tutti_span_slice(source, done_bytes, destination.bytes));
        done_bytes += destination.bytes;
    }
}
