/* Naming the cache file, and broadcasting its records. */
#include "runtime/tuning_records.h"

#include "autotune/tuning_cache.h"

#include <string.h>
#include <unistd.h>
#include <xxhash.h>

/* The variables that choose the native MPI's algorithms and its network begin with these. */
static const char *const variable_prefixes[] = {"OMPI_MCA_coll", "OMPI_MCA_btl=", "OMPI_MCA_pml=", "MPIR_CVAR_",
                                                "I_MPI_ADJUST_", "UCX_TLS=",      "FI_PROVIDER="};

static bool is_native_variable(const char *assignment)
{
    for (int i = 0; i < TUTTI_COUNT(variable_prefixes); i++)
        if (strncmp(assignment, variable_prefixes[i], strlen(variable_prefixes[i])) == 0) return true;
    return false;
}

static uint64_t compute_file_key(const tutti_layout *layout)
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    PMPI_Get_library_version(library, &length);

    uint64_t key = XXH64(library, strlen(library), tutti_layout_hash(layout));
    key = XXH64(TUTTI_VERSION, sizeof TUTTI_VERSION, key);
    for (char **entry = environ; *entry; entry++)
        if (is_native_variable(*entry)) key += XXH64(*entry, strlen(*entry), 0);
    return key;
}

void tutti_tuning_records_load(const tutti_context *context)
{
    if (context->settings.trials != TUTTI_TRIALS_YES) return;

    tutti_layout layout;
    if (context->rank == 0 && tutti_comm_create_layout(MPI_COMM_WORLD, &layout, nullptr) == TUTTI_OK) {
        tutti_tuning_cache_load(compute_file_key(&layout));
        tutti_layout_free(&layout);
    }

    tutti_tuning_records *records = tutti_tuning_records_get();
    PMPI_Bcast(&records->count, 1, MPI_INT, 0, context->channel);
    if (records->count > 0)
        PMPI_Bcast(records->items, records->count * (int)sizeof *records->items, MPI_BYTE, 0, context->channel);
}
