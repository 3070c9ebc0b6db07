/* Open MPI's Fortran sentinels are common blocks, in one of four manglings. Python loads each Fortran extension in a
 * scope of its own, where the bindings use that extension's blocks. So every library's definition counts. Libraries
 * that are loaded later bind to the global definition, which is among these. */
#include "pmpi/wrapper.h"

#include <stdio.h>

#ifdef OPEN_MPI

tutti_sentinel *tutti_sentinels;
size_t tutti_sentinel_count;

static void add_sentinel(const void *address, void *c_value)
{
    static size_t capacity;
    if (!address) return;
    for (size_t i = 0; i < tutti_sentinel_count; i++)
        if (tutti_sentinels[i].address == address) return;

    if (!tutti_reserve(&tutti_sentinels, &capacity, tutti_sentinel_count + 1, sizeof *tutti_sentinels)) abort();
    tutti_sentinels[tutti_sentinel_count++] = (tutti_sentinel){address, c_value};
}

static void add_manglings(void *handle, const char *name, const char *upper_case_name, void *c_value)
{
    static const char *const suffixes[] = {"", "_", "__"};
    for (int i = 0; i < TUTTI_COUNT(suffixes); i++) {
        char symbol[32];
        snprintf(symbol, sizeof symbol, "%s%s", name, suffixes[i]);
        add_sentinel(dlsym(handle, symbol), c_value);
    }
    add_sentinel(dlsym(handle, upper_case_name), c_value);
}

/* This library is loaded within the process's first wrapped call. */
[[gnu::constructor]] static void find_sentinels(void)
{
    for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next) {
        void *handle = dlopen(*library->l_name ? library->l_name : nullptr, RTLD_LAZY | RTLD_NOLOAD);
        if (!handle) continue;

        add_manglings(handle, "mpi_fortran_in_place", "MPI_FORTRAN_IN_PLACE", MPI_IN_PLACE);
        add_manglings(handle, "mpi_fortran_bottom", "MPI_FORTRAN_BOTTOM", MPI_BOTTOM);
        dlclose(handle);
    }
}

#endif
