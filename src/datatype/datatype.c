/* Finding a datatype's description: the common predefined ones in a table, and all others in an attribute. */
#include "datatype/datatype.h"

#include "datatype/flatten.h"
#include "util/hash_table.h"

#include <pthread.h>
#include <stdlib.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif
#if defined OPEN_MPI && defined MPIX_C_FLOAT16
#pragma weak ompi_mpi_short_float /* another build of the same release may lack it */
#endif

static const struct {
    MPI_Datatype handle;
    tutti_type_class type_class;
} predefined_types[] = {
    {MPI_DOUBLE, TUTTI_TYPE_CLASS_REAL},
    {MPI_DOUBLE_PRECISION, TUTTI_TYPE_CLASS_REAL},
    {MPI_FLOAT, TUTTI_TYPE_CLASS_REAL},
    {MPI_INT, TUTTI_TYPE_CLASS_SIGNED},
    {MPI_INTEGER, TUTTI_TYPE_CLASS_FORTRAN_INTEGER},
    {MPI_BYTE, TUTTI_TYPE_CLASS_BYTE},
    {MPI_CHAR, TUTTI_TYPE_CLASS_NONE},
    {MPI_CHARACTER, TUTTI_TYPE_CLASS_NONE},
    {MPI_PACKED, TUTTI_TYPE_CLASS_NONE},
    {MPI_LONG, TUTTI_TYPE_CLASS_SIGNED},
    {MPI_LONG_LONG, TUTTI_TYPE_CLASS_SIGNED},
    {MPI_SHORT, TUTTI_TYPE_CLASS_SIGNED},
    {MPI_SIGNED_CHAR, TUTTI_TYPE_CLASS_SIGNED},
    {MPI_INT8_T, TUTTI_TYPE_CLASS_SIGNED},
    {MPI_INT16_T, TUTTI_TYPE_CLASS_SIGNED},
    {MPI_INT32_T, TUTTI_TYPE_CLASS_SIGNED},
    {MPI_INT64_T, TUTTI_TYPE_CLASS_SIGNED},
    {MPI_UNSIGNED, TUTTI_TYPE_CLASS_UNSIGNED},
    {MPI_UNSIGNED_LONG, TUTTI_TYPE_CLASS_UNSIGNED},
    {MPI_UNSIGNED_LONG_LONG, TUTTI_TYPE_CLASS_UNSIGNED},
    {MPI_UNSIGNED_SHORT, TUTTI_TYPE_CLASS_UNSIGNED},
    {MPI_UNSIGNED_CHAR, TUTTI_TYPE_CLASS_UNSIGNED},
    {MPI_UINT8_T, TUTTI_TYPE_CLASS_UNSIGNED},
    {MPI_UINT16_T, TUTTI_TYPE_CLASS_UNSIGNED},
    {MPI_UINT32_T, TUTTI_TYPE_CLASS_UNSIGNED},
    {MPI_UINT64_T, TUTTI_TYPE_CLASS_UNSIGNED},
    {MPI_AINT, TUTTI_TYPE_CLASS_FORTRAN_INTEGER},
    {MPI_OFFSET, TUTTI_TYPE_CLASS_FORTRAN_INTEGER},
    {MPI_COUNT, TUTTI_TYPE_CLASS_FORTRAN_INTEGER},
    {MPI_REAL, TUTTI_TYPE_CLASS_REAL},
    {MPI_COMPLEX, TUTTI_TYPE_CLASS_COMPLEX},
    {MPI_DOUBLE_COMPLEX, TUTTI_TYPE_CLASS_COMPLEX},
    {MPI_C_FLOAT_COMPLEX, TUTTI_TYPE_CLASS_COMPLEX},
    {MPI_C_DOUBLE_COMPLEX, TUTTI_TYPE_CLASS_COMPLEX},
    {MPI_CXX_FLOAT_COMPLEX, TUTTI_TYPE_CLASS_COMPLEX},
    {MPI_CXX_DOUBLE_COMPLEX, TUTTI_TYPE_CLASS_COMPLEX},
    {MPI_LOGICAL, TUTTI_TYPE_CLASS_LOGICAL},
    {MPI_C_BOOL, TUTTI_TYPE_CLASS_LOGICAL},
    {MPI_CXX_BOOL, TUTTI_TYPE_CLASS_LOGICAL},
    {MPI_2INT, TUTTI_TYPE_CLASS_INTEGER_AND_INDEX},
    {MPI_LONG_INT, TUTTI_TYPE_CLASS_INTEGER_AND_INDEX},
    {MPI_SHORT_INT, TUTTI_TYPE_CLASS_INTEGER_AND_INDEX},
    {MPI_2INTEGER, TUTTI_TYPE_CLASS_INTEGER_AND_INDEX},
    {MPI_FLOAT_INT, TUTTI_TYPE_CLASS_REAL_AND_INDEX},
    {MPI_DOUBLE_INT, TUTTI_TYPE_CLASS_REAL_AND_INDEX},
    {MPI_2REAL, TUTTI_TYPE_CLASS_TWO_REALS},
    {MPI_2DOUBLE_PRECISION, TUTTI_TYPE_CLASS_TWO_REALS},
#ifdef MPI_REAL8 /* these types are optional, but MPIs have all or none */
    {MPI_INTEGER4, TUTTI_TYPE_CLASS_FORTRAN_INTEGER},
    {MPI_INTEGER8, TUTTI_TYPE_CLASS_FORTRAN_INTEGER},
    {MPI_REAL4, TUTTI_TYPE_CLASS_REAL},
    {MPI_REAL8, TUTTI_TYPE_CLASS_REAL},
    {MPI_COMPLEX8, TUTTI_TYPE_CLASS_COMPLEX},
    {MPI_COMPLEX16, TUTTI_TYPE_CLASS_COMPLEX},
#endif
};

typedef struct {
    tutti_hash_entry entry;
    tutti_type type;
} table_entry;

/* The table is constant between tutti_types_start and tutti_types_end, so reading it needs no lock. */
static tutti_hash_table predefined_table;
static table_entry predefined_entries[TUTTI_COUNT(predefined_types)];

static MPI_Comm validation_comm;
static int keyval = MPI_KEYVAL_INVALID;
static pthread_mutex_t attribute_lock = PTHREAD_MUTEX_INITIALIZER;

static tutti_type *find_predefined(MPI_Datatype handle)
{
    tutti_hash_entry *entry = tutti_hash_table_find(&predefined_table, (uintptr_t)handle);
    return entry ? &TUTTI_CONTAINER_OF(entry, table_entry, entry)->type : nullptr;
}

/* A send to MPI_PROC_NULL makes the native MPI check that `handle` is valid and committed. */
static bool is_valid(MPI_Datatype handle)
{
    if (!handle || handle == MPI_DATATYPE_NULL) return false;

    static const char unread_buffer = 0;
    return PMPI_Send(&unread_buffer, 1, handle, MPI_PROC_NULL, 0, validation_comm) == MPI_SUCCESS;
}

/* Sets the memory layout of `type`. Returns false if memory runs out. */
static bool describe_layout(MPI_Datatype handle, tutti_type *type)
{
    PMPI_Type_get_true_extent_x(handle, &type->true_lower_bound, &type->true_extent);
    return tutti_type_flatten(handle, &type->typemap, &type->lists);
}

static int on_type_free(MPI_Datatype, int, void *type, void *)
{
    tutti_type_release(type);
    return MPI_SUCCESS;
}

void tutti_types_start(MPI_Comm comm)
{
    validation_comm = comm;
    PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, on_type_free, &keyval, nullptr);

    for (int i = 0; i < TUTTI_COUNT(predefined_types); i++) {
        MPI_Datatype handle = predefined_types[i].handle;
        if (find_predefined(handle)) continue; /* some MPIs have one handle for several names */

        table_entry *added = &predefined_entries[i];
        added->entry.key = (uintptr_t)handle;
        added->type.type_class = predefined_types[i].type_class;
        if (is_valid(handle) && describe_layout(handle, &added->type))
            tutti_hash_table_insert(&predefined_table, &added->entry);
    }
}

void tutti_types_end(void)
{
    tutti_hash_table_clear(&predefined_table, nullptr);
    for (int i = 0; i < TUTTI_COUNT(predefined_entries); i++)
        tutti_typemap_lists_free(&predefined_entries[i].type.lists);
    if (keyval != MPI_KEYVAL_INVALID) PMPI_Type_free_keyval(&keyval);
}

void tutti_type_destroy(tutti_type *type)
{
    tutti_typemap_lists_free(&type->lists);
    free(type);
}

/* An MPI of the same ABI may lack these types, and abort when it is asked about them. So they are not in the table, and
 * are described only once the program uses them. */
static tutti_type_class get_extension_class([[maybe_unused]] MPI_Datatype handle)
{
#ifdef MPIX_C_FLOAT16
    if (handle == MPIX_C_FLOAT16) return TUTTI_TYPE_CLASS_FLOAT16;
#endif
#ifdef MPIX_BFLOAT16
    if (handle == MPIX_BFLOAT16) return TUTTI_TYPE_CLASS_BFLOAT16;
#endif
    return TUTTI_TYPE_CLASS_NONE;
}

/* Describes `handle`, and stores the description in an attribute, which holds one reference. */
static tutti_type *attach_description(MPI_Datatype handle)
{
    tutti_type *type = tutti_allocate(1, sizeof *type);
    if (!type) return nullptr;

    type->is_derived = true;
    type->type_class = get_extension_class(handle);
    type->reference_count = 1;
    if (describe_layout(handle, type) && PMPI_Type_set_attr(handle, keyval, type) == MPI_SUCCESS) return type;

    tutti_type_destroy(type);
    return nullptr;
}

static tutti_type *get_derived(MPI_Datatype handle, int *mpi_error)
{
    if (!is_valid(handle)) return nullptr;

    tutti_type *type = nullptr;
    int has_attribute = false;
    pthread_mutex_lock(&attribute_lock);
    PMPI_Type_get_attr(handle, keyval, &type, &has_attribute);
    if (!has_attribute) type = attach_description(handle);
    if (type) atomic_fetch_add(&type->reference_count, 1);
    pthread_mutex_unlock(&attribute_lock);

    if (!type) *mpi_error = MPI_ERR_NO_MEM;
    return type;
}

tutti_type *tutti_type_get(MPI_Datatype handle, int *mpi_error)
{
    tutti_type *type = find_predefined(handle);
    return type ? type : get_derived(handle, mpi_error);
}
