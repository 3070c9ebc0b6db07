/* One case for each of MPI's type constructors (MPI 4.1, section 5.1.13). Adjacent parts are merged, so a type without
 * gaps becomes dense however it was constructed. */
#include "datatype/flatten.h"

#include <stdlib.h>

typedef struct {
    tutti_typemap_list **lists;
    bool has_failed;
} flatten_state;

/* A constructor's arguments, as MPI_Type_get_contents returns them. */
typedef struct {
    int combiner;
    MPI_Count integer_count, address_count, large_count, type_count;
    int *integers;
    MPI_Aint *addresses;
    MPI_Count *large_values;
    MPI_Datatype *types;
} type_contents;

static const tutti_typemap BYTE_TYPEMAP = {.stride = 1, .size = 1};

/* Returns the combiner and the counts. The functions without `_c` fail on a type that was created with large counts. */
static type_contents get_envelope(MPI_Datatype handle)
{
    type_contents contents = {};
#if MPI_VERSION >= 4
    PMPI_Type_get_envelope_c(handle, &contents.integer_count, &contents.address_count, &contents.large_count,
                             &contents.type_count, &contents.combiner);
#else
    int integer_count, address_count, type_count;
    PMPI_Type_get_envelope(handle, &integer_count, &address_count, &type_count, &contents.combiner);
    contents.integer_count = integer_count;
    contents.address_count = address_count;
    contents.type_count = type_count;
#endif
    return contents;
}

/* Allocates and fills the arrays of an envelope. They must be freed also on failure. */
static bool read_contents(MPI_Datatype handle, type_contents *contents)
{
    contents->integers = tutti_allocate(contents->integer_count, sizeof(int));
    contents->addresses = tutti_allocate(contents->address_count, sizeof(MPI_Aint));
    contents->large_values = tutti_allocate(contents->large_count, sizeof(MPI_Count));
    contents->types = tutti_allocate(contents->type_count, sizeof(MPI_Datatype));
    if (!contents->integers || !contents->addresses || !contents->large_values || !contents->types) return false;

#if MPI_VERSION >= 4
    return PMPI_Type_get_contents_c(handle, contents->integer_count, contents->address_count, contents->large_count,
                                    contents->type_count, contents->integers, contents->addresses,
                                    contents->large_values, contents->types) == MPI_SUCCESS;
#else
    return PMPI_Type_get_contents(handle, (int)contents->integer_count, (int)contents->address_count,
                                  (int)contents->type_count, contents->integers, contents->addresses,
                                  contents->types) == MPI_SUCCESS;
#endif
}

static void free_contents(type_contents *contents)
{
    free(contents->integers);
    free(contents->addresses);
    free(contents->large_values);
    free(contents->types);
}

/* Returns the constructor's numeric argument `index`, where each element of an array counts as one argument. */
static MPI_Count get_argument(const type_contents *contents, MPI_Count index)
{
    MPI_Count first_large_index = 0;
    if (contents->combiner == MPI_COMBINER_SUBARRAY) first_large_index = 1;
    if (contents->combiner == MPI_COMBINER_DARRAY) first_large_index = 3;

    if (index >= first_large_index) {
        if (index < first_large_index + contents->large_count) return contents->large_values[index - first_large_index];
        index -= contents->large_count;
    }
    if (index < contents->integer_count) return contents->integers[index];
    return contents->addresses[index - contents->integer_count];
}

static bool is_predefined(int combiner)
{
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
}

/* Returns nullptr after any failure, which append_part and finish_list accept. */
static tutti_typemap_list *create_list(flatten_state *state, size_t part_capacity, bool is_uniform)
{
    tutti_typemap_list *list = malloc(sizeof *list + part_capacity * sizeof *list->parts);
    if (list) {
        tutti_typemap *typemaps = tutti_allocate(is_uniform ? 1 : part_capacity, sizeof *typemaps);
        *list = (tutti_typemap_list){.next = *state->lists, .is_uniform = is_uniform, .typemaps = typemaps};
        *state->lists = list;
    }

    if (!list || !list->typemaps) state->has_failed = true;
    return state->has_failed ? nullptr : list;
}

/* Whether the list's last part is dense and ends at the memory offset `offset`. */
static bool ends_densely_at(const tutti_typemap_list *list, ptrdiff_t offset)
{
    if (list->part_count == 0) return false;

    size_t last = list->part_count - 1;
    size_t last_bytes = list->parts[last].end - tutti_typemap_list_get_start(list, last);
    return tutti_typemap_is_dense(tutti_typemap_list_get_typemap(list, last)) &&
           list->parts[last].offset + (ptrdiff_t)last_bytes == offset;
}

/* Appends an array of `count` elements whose base is at `offset`. */
static void append_part(tutti_typemap_list *list, ptrdiff_t offset, size_t count, tutti_typemap typemap)
{
    size_t bytes = count * typemap.size;
    if (!list || bytes == 0) return;

    bool is_single_run = !list->is_uniform && !typemap.parts && count == 1;
    if (tutti_typemap_is_dense(&typemap) || is_single_run) {
        offset += typemap.offset;
        typemap = BYTE_TYPEMAP;
    }

    if (tutti_typemap_is_dense(&typemap) && ends_densely_at(list, offset)) {
        list->parts[list->part_count - 1].end += bytes;
        return;
    }

    size_t index = list->part_count;
    *tutti_typemap_list_get_typemap(list, index) = typemap;
    list->parts[index] = (tutti_typemap_part){offset, tutti_typemap_list_get_start(list, index) + bytes};
    list->part_count++;
}

/* Returns the typemap whose element consists of the list's parts. The caller sets its stride. */
static tutti_typemap finish_list(const tutti_typemap_list *list)
{
    if (!list || list->part_count == 0) return (tutti_typemap){};

    tutti_typemap first = list->typemaps[0];
    size_t size = list->parts[list->part_count - 1].end;
    bool needs_list = list->part_count > 1 || (!tutti_typemap_is_dense(&first) && size > first.size);
    if (needs_list) return (tutti_typemap){.size = size, .parts = list};
    return (tutti_typemap){.offset = list->parts[0].offset + first.offset, .size = size, .parts = first.parts};
}

/* Returns a typemap with `stride`, whose element is `count` elements of `inner`, from index `first_index` on. */
static tutti_typemap repeat_typemap(flatten_state *state, tutti_typemap inner, ptrdiff_t first_index, size_t count,
                                    ptrdiff_t stride)
{
    tutti_typemap_list *list = create_list(state, 1, true);
    append_part(list, first_index * inner.stride, count, inner);
    tutti_typemap outer = finish_list(list);
    outer.stride = stride;
    return outer;
}

/* Among the predefined types, only a pair of a value and an int can contain a gap. */
static tutti_typemap flatten_predefined(flatten_state *state, MPI_Datatype handle)
{
    MPI_Count size, true_lower_bound, true_extent;
    PMPI_Type_size_x(handle, &size);
    PMPI_Type_get_true_extent_x(handle, &true_lower_bound, &true_extent);
    if (size == 0 || size == true_extent) return (tutti_typemap){.offset = true_lower_bound, .size = size};

    tutti_typemap_list *list = create_list(state, 2, true);
    append_part(list, 0, size - sizeof(int), BYTE_TYPEMAP);
    append_part(list, true_extent - (ptrdiff_t)sizeof(int), sizeof(int), BYTE_TYPEMAP);
    return finish_list(list);
}

static tutti_typemap flatten_type(flatten_state *state, MPI_Datatype handle);

/* The indexed constructors and structures. Arguments: count, blocklength or blocklengths[], displacements[]. */
static tutti_typemap flatten_blocks(flatten_state *state, const type_contents *contents)
{
    int combiner = contents->combiner;
    bool has_one_type = combiner != MPI_COMBINER_STRUCT;
    bool has_one_length = combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    bool counts_elements = combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_INDEXED_BLOCK;
    MPI_Count block_count = get_argument(contents, 0);
    MPI_Count displacements_index = has_one_length ? 2 : 1 + block_count;

    tutti_typemap_list *list = create_list(state, block_count, has_one_type);
    tutti_typemap inner = {};
    for (MPI_Count i = 0; i < block_count && !state->has_failed; i++) {
        bool has_new_type = i == 0 || (!has_one_type && contents->types[i] != contents->types[i - 1]);
        if (has_new_type) inner = flatten_type(state, contents->types[i]);

        MPI_Count block_length = get_argument(contents, has_one_length ? 1 : 1 + i);
        MPI_Count displacement = get_argument(contents, displacements_index + i);
        append_part(list, counts_elements ? displacement * inner.stride : displacement, block_length, inner);
    }
    return finish_list(list);
}

/* Arguments: count, blocklength, stride. */
static tutti_typemap flatten_vector(flatten_state *state, const type_contents *contents, tutti_typemap inner)
{
    MPI_Count stride = get_argument(contents, 2);
    if (contents->combiner == MPI_COMBINER_VECTOR) stride *= inner.stride;

    tutti_typemap block = repeat_typemap(state, inner, 0, get_argument(contents, 1), stride);
    return repeat_typemap(state, block, 0, get_argument(contents, 0), 0);
}

/* Arguments: ndims, sizes[], subsizes[], starts[], order. `slice` grows by one dimension at a time, innermost first. */
static tutti_typemap flatten_subarray(flatten_state *state, const type_contents *contents, tutti_typemap slice)
{
    MPI_Count dimension_count = get_argument(contents, 0);
    bool is_row_major = get_argument(contents, 1 + 3 * dimension_count) == MPI_ORDER_C;
    for (MPI_Count i = 0; i < dimension_count; i++) {
        MPI_Count axis = is_row_major ? dimension_count - 1 - i : i;
        MPI_Count size = get_argument(contents, 1 + axis);
        MPI_Count subsize = get_argument(contents, 1 + dimension_count + axis);
        MPI_Count start = get_argument(contents, 1 + 2 * dimension_count + axis);
        slice = repeat_typemap(state, slice, start, subsize, size * slice.stride);
    }
    return slice;
}

/* One dimension of a distributed array: every `process_count`-th block from block `coordinate` on. The last block may
 * be short. */
static tutti_typemap distribute_cyclically(flatten_state *state, tutti_typemap slice, MPI_Count length,
                                           MPI_Count block_length, MPI_Count process_count, MPI_Count coordinate)
{
    MPI_Count start = coordinate * block_length;
    MPI_Count period = process_count * block_length;
    MPI_Count full_block_count = length >= start + block_length ? (length - start - block_length) / period + 1 : 0;
    MPI_Count tail_start = start + full_block_count * period;

    tutti_typemap_list *list = create_list(state, 2, false);
    tutti_typemap block = repeat_typemap(state, slice, 0, block_length, period * slice.stride);
    append_part(list, start * slice.stride, full_block_count, block);
    append_part(list, tail_start * slice.stride, MAX(length - tail_start, 0), slice);

    tutti_typemap distributed = finish_list(list);
    distributed.stride = length * slice.stride;
    return distributed;
}

/* Arguments: size, rank, ndims, gsizes[], distribs[], dargs[], psizes[], order. The process grid is row-major, whatever
 * the array's order. */
static tutti_typemap flatten_darray(flatten_state *state, const type_contents *contents, tutti_typemap slice)
{
    MPI_Count dimension_count = get_argument(contents, 2);
    MPI_Count grid_index = 3 + 3 * dimension_count;
    bool is_row_major = get_argument(contents, grid_index + dimension_count) == MPI_ORDER_C;
    for (MPI_Count i = 0; i < dimension_count; i++) {
        MPI_Count axis = is_row_major ? dimension_count - 1 - i : i;
        MPI_Count length = get_argument(contents, 3 + axis);
        MPI_Count distribution = get_argument(contents, 3 + dimension_count + axis);
        MPI_Count process_count = get_argument(contents, grid_index + axis);

        MPI_Count block_length = get_argument(contents, 3 + 2 * dimension_count + axis);
        if (distribution == MPI_DISTRIBUTE_NONE || block_length == MPI_DISTRIBUTE_DFLT_DARG)
            block_length = distribution == MPI_DISTRIBUTE_CYCLIC ? 1 : howmany(length, process_count);

        MPI_Count coordinate = get_argument(contents, 1);
        for (MPI_Count later = axis + 1; later < dimension_count; later++)
            coordinate /= get_argument(contents, grid_index + later);
        coordinate %= process_count;

        slice = distribute_cyclically(state, slice, length, MAX(block_length, 1), process_count, coordinate);
    }
    return slice;
}

static tutti_typemap flatten_derived(flatten_state *state, const type_contents *contents)
{
    int combiner = contents->combiner;
    if (combiner == MPI_COMBINER_STRUCT || combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_HINDEXED ||
        combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK)
        return flatten_blocks(state, contents);

    tutti_typemap inner = flatten_type(state, contents->types[0]);
    switch (combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED: return inner;
    case MPI_COMBINER_CONTIGUOUS: return repeat_typemap(state, inner, 0, get_argument(contents, 0), 0);
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR: return flatten_vector(state, contents, inner);
    case MPI_COMBINER_SUBARRAY: return flatten_subarray(state, contents, inner);
    case MPI_COMBINER_DARRAY: return flatten_darray(state, contents, inner);
    default: state->has_failed = true; return inner;
    }
}

/* MPI_Type_get_contents returns new handles for derived types. */
static void free_inner_types(type_contents *contents)
{
    for (MPI_Count i = 0; i < contents->type_count; i++)
        if (!is_predefined(get_envelope(contents->types[i]).combiner)) PMPI_Type_free(&contents->types[i]);
}

static tutti_typemap flatten_type(flatten_state *state, MPI_Datatype handle)
{
    MPI_Count size, lower_bound, extent;
    PMPI_Type_size_x(handle, &size);
    PMPI_Type_get_extent_x(handle, &lower_bound, &extent);

    type_contents contents = get_envelope(handle);
    tutti_typemap typemap = {};
    if (size == 0 || is_predefined(contents.combiner) || contents.type_count == 0) {
        typemap = flatten_predefined(state, handle);
    } else if (read_contents(handle, &contents)) {
        typemap = flatten_derived(state, &contents);
        free_inner_types(&contents);
    }
    free_contents(&contents);

    if (typemap.size != (size_t)size) state->has_failed = true;
    typemap.stride = extent;
    return typemap;
}

bool tutti_type_flatten(MPI_Datatype handle, tutti_typemap *typemap, tutti_typemap_list **lists)
{
    flatten_state state = {.lists = lists};
    *typemap = flatten_type(&state, handle);
    return !state.has_failed;
}
