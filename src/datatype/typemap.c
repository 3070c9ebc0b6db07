/* Traversing a typemap from any packed byte on. */
#include "datatype/typemap.h"

#include <stdlib.h>
#include <string.h>

typedef enum { PACK, UNPACK } copy_direction;

static inline void copy_runs(char *destination, ptrdiff_t destination_stride, const char *source,
                             ptrdiff_t source_stride, size_t run_count, size_t run_bytes)
{
    for (ptrdiff_t i = 0; i < (ptrdiff_t)run_count; i++)
        memcpy(destination + i * destination_stride, source + i * source_stride, run_bytes);
}

/* With a constant `run_bytes`, the compiler turns each memcpy into loads and stores. */
static void copy_strided(char *destination, ptrdiff_t destination_stride, const char *source, ptrdiff_t source_stride,
                         size_t run_count, size_t run_bytes)
{
    switch (run_bytes) {
    case 4: copy_runs(destination, destination_stride, source, source_stride, run_count, 4); break;
    case 8: copy_runs(destination, destination_stride, source, source_stride, run_count, 8); break;
    case 12: copy_runs(destination, destination_stride, source, source_stride, run_count, 12); break;
    case 16: copy_runs(destination, destination_stride, source, source_stride, run_count, 16); break;
    default: copy_runs(destination, destination_stride, source, source_stride, run_count, run_bytes);
    }
}

static inline void copy_run(char *memory, char *packed, size_t bytes, copy_direction direction)
{
    if (direction == PACK)
        memcpy(packed, memory, bytes);
    else
        memcpy(memory, packed, bytes);
}

/* Returns the index of the part that contains the element's packed byte `packed_offset`. */
static size_t find_part(const tutti_typemap_list *list, size_t packed_offset)
{
    if (packed_offset == 0) return 0;

    size_t low = 0, high = list->part_count - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (list->parts[middle].end <= packed_offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void copy_array(const tutti_typemap *typemap, char *base, size_t packed_offset, size_t bytes, char *packed,
                       copy_direction direction);

/* Copies a range of one element. `list` is nullptr if the element is contiguous. */
static void copy_element(const tutti_typemap_list *list, char *element, size_t packed_offset, size_t bytes,
                         char *packed, copy_direction direction)
{
    if (!list) {
        copy_run(element + packed_offset, packed, bytes, direction);
        return;
    }

    size_t position = packed_offset;
    size_t end = packed_offset + bytes;
    for (size_t i = find_part(list, packed_offset); position < end; i++) {
        const tutti_typemap *typemap = tutti_typemap_list_get_typemap(list, i);
        char *part_base = tutti_address_add(element, list->parts[i].offset);
        size_t part_offset = position - tutti_typemap_list_get_start(list, i);
        size_t part_bytes = MIN(list->parts[i].end, end) - position;
        if (tutti_typemap_is_dense(typemap))
            copy_run(tutti_address_add(part_base, typemap->offset) + part_offset, packed, part_bytes, direction);
        else
            copy_array(typemap, part_base, part_offset, part_bytes, packed, direction);

        packed += part_bytes;
        position += part_bytes;
    }
}

static void copy_array(const tutti_typemap *typemap, char *base, size_t packed_offset, size_t bytes, char *packed,
                       copy_direction direction)
{
    size_t size = typemap->size;
    char *element = tutti_address_add(base, typemap->offset);
    size_t element_offset = 0;
    if (packed_offset > 0) { /* nested arrays mostly start at zero, and save the division */
        element = tutti_address_add(element, (ptrdiff_t)(packed_offset / size) * typemap->stride);
        element_offset = packed_offset % size;
    }

    while (bytes > 0) {
        size_t element_count = 1;
        size_t copied_bytes = MIN(size - element_offset, bytes);
        if (typemap->parts || copied_bytes < size) {
            copy_element(typemap->parts, element, element_offset, copied_bytes, packed, direction);
        } else {
            element_count = bytes / size;
            copied_bytes = element_count * size;
            if (direction == PACK)
                copy_strided(packed, (ptrdiff_t)size, element, typemap->stride, element_count, size);
            else
                copy_strided(element, typemap->stride, packed, (ptrdiff_t)size, element_count, size);
        }

        element = tutti_address_add(element, (ptrdiff_t)element_count * typemap->stride);
        element_offset = 0;
        packed += copied_bytes;
        bytes -= copied_bytes;
    }
}

void tutti_typemap_pack(const tutti_typemap *typemap, const void *base, size_t packed_offset, size_t bytes,
                        char *packed)
{
    copy_array(typemap, (char *)base, packed_offset, bytes, packed, PACK);
}

void tutti_typemap_unpack(const tutti_typemap *typemap, void *base, size_t packed_offset, size_t bytes,
                          const char *packed)
{
    copy_array(typemap, base, packed_offset, bytes, (char *)packed, UNPACK);
}

typedef struct {
    size_t count, stride;
} repetition;

/* Visits the `outer` repetitions of an array. Of two nested repetitions, the one with the lower count becomes a loop,
 * so that the visitor gets few calls. */
static void visit_repeated(const tutti_typemap *typemap, const char *base, size_t bytes, repetition outer,
                           tutti_run_visitor *visit, void *argument)
{
    if (bytes == 0) return;

    char *lowest_element = tutti_address_add(base, typemap->offset);
    if (tutti_typemap_is_dense(typemap)) {
        visit(argument, lowest_element, bytes, outer.count, outer.stride);
        return;
    }

    repetition inner = {bytes / typemap->size, (size_t)labs(typemap->stride)};
    if (typemap->stride < 0)
        lowest_element = tutti_address_add(lowest_element, (ptrdiff_t)(inner.count - 1) * typemap->stride);
    repetition looped = inner.count < outer.count ? inner : outer;
    repetition delegated = inner.count < outer.count ? outer : inner;

    const tutti_typemap_list *list = typemap->parts;
    for (size_t index = 0; index < looped.count; index++) {
        char *element = tutti_address_add(lowest_element, (ptrdiff_t)(index * looped.stride));
        if (!list) visit(argument, element, typemap->size, delegated.count, delegated.stride);

        for (size_t i = 0; list && i < list->part_count; i++) {
            char *part_base = tutti_address_add(element, list->parts[i].offset);
            size_t part_bytes = list->parts[i].end - tutti_typemap_list_get_start(list, i);
            visit_repeated(tutti_typemap_list_get_typemap(list, i), part_base, part_bytes, delegated, visit, argument);
        }
    }
}

void tutti_typemap_visit_runs(const tutti_typemap *typemap, const void *base, size_t bytes, tutti_run_visitor *visit,
                              void *argument)
{
    visit_repeated(typemap, base, bytes, (repetition){1, 0}, visit, argument);
}

char *tutti_typemap_get_first_byte(const tutti_typemap *typemap, const void *base)
{
    char *element = tutti_address_add(base, typemap->offset);
    const tutti_typemap_list *list = typemap->parts;
    if (!list) return element;

    size_t index = 0;
    while (list->parts[index].end == 0) index++;
    char *part_base = tutti_address_add(element, list->parts[index].offset);
    return tutti_typemap_get_first_byte(tutti_typemap_list_get_typemap(list, index), part_base);
}

void tutti_typemap_lists_free(tutti_typemap_list **lists)
{
    while (*lists) {
        tutti_typemap_list *list = *lists;
        *lists = list->next;
        free(list->typemaps);
        free(list);
    }
}
