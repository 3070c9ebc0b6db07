/* tutti --version: prints tutti's version and its MPI library's, and lists the further builds. */
#include "common/command.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

tutti_command tutti_command_version;

int tutti_command_version(int, char **)
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(library, &length);

    printf("tutti %s\nbuilt for %.*s\n", TUTTI_VERSION, (int)strcspn(library, ",\n"), library);

    tutti_build_list builds = tutti_installation_list_builds();
    for (size_t i = 1; i < builds.count; i++)
        printf("and for %s (%s) in %s\n", builds.items[i].abi, builds.items[i].file_name, builds.items[i].directory);
    free(builds.items);
    return EXIT_SUCCESS;
}
