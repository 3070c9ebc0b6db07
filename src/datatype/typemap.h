/* The memory layout of an array of elements, and copying any range of its packed bytes. */
#pragma once

#include "util/base.h"

typedef struct tutti_typemap_list tutti_typemap_list;

/* Element i starts `offset + i * stride` bytes from the array's base, and has `size` packed bytes. */
typedef struct {
    ptrdiff_t offset, stride;
    size_t size;
    const tutti_typemap_list *parts; /* nullptr if an element is contiguous */
} tutti_typemap;

/* A part of an element, which is itself an array of smaller elements. */
typedef struct {
    ptrdiff_t offset; /* of the part's base, from the start of the element */
    size_t end;       /* of the part's range among the element's packed bytes */
} tutti_typemap_part;

struct tutti_typemap_list {
    tutti_typemap_list *next; /* of the same owner */
    size_t part_count;
    bool is_uniform;         /* all parts have typemaps[0] */
    tutti_typemap *typemaps; /* by part */
    tutti_typemap_part parts[];
};

static inline tutti_typemap *tutti_typemap_list_get_typemap(const tutti_typemap_list *list, size_t part_index)
{
    return &list->typemaps[list->is_uniform ? 0 : part_index];
}

/* The start of a part's range among the element's packed bytes. For `part_count`, it is the element's size. */
static inline size_t tutti_typemap_list_get_start(const tutti_typemap_list *list, size_t part_index)
{
    return part_index > 0 ? list->parts[part_index - 1].end : 0;
}

/* Whether any number of elements is contiguous from `offset` on, and so equals its packed bytes. */
static inline bool tutti_typemap_is_dense(const tutti_typemap *typemap)
{
    return !typemap->parts && (ptrdiff_t)typemap->size == typemap->stride;
}

/* `base` may be MPI_BOTTOM, for which pointer arithmetic is undefined. */
static inline char *tutti_address_add(const void *base, ptrdiff_t offset)
{
    return (char *)((uintptr_t)base + (uintptr_t)offset);
}

/* Copy `bytes` packed bytes, from `packed_offset` on, between the array at `base` and `packed`. */
void tutti_typemap_pack(const tutti_typemap *typemap, const void *base, size_t packed_offset, size_t bytes,
                        char *packed);
void tutti_typemap_unpack(const tutti_typemap *typemap, void *base, size_t packed_offset, size_t bytes,
                          const char *packed);

/* Receives `count` runs of `bytes` bytes each, whose starts are `stride` bytes apart. */
typedef void tutti_run_visitor(void *argument, char *address, size_t bytes, size_t count, size_t stride);

/* Visits the memory of the whole elements at `base` that have `bytes` packed bytes, in no particular order. */
void tutti_typemap_visit_runs(const tutti_typemap *typemap, const void *base, size_t bytes, tutti_run_visitor *visit,
                              void *argument);

/* Returns the address of packed byte 0 of the array at `base`, whose elements must not be empty. */
char *tutti_typemap_get_first_byte(const tutti_typemap *typemap, const void *base);

/* Frees a chain of lists, and sets `*lists` to nullptr. */
void tutti_typemap_lists_free(tutti_typemap_list **lists);
