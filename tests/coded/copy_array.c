/* copy_array FROM TO ...: loads and saves arrays as the commands do, without the start-up time of an MPI job. */
#include "coded/array.h"

#include <stdlib.h>

int main(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i += 2) {
        tutti_array array;
        tutti_error error;
        tutti_status status = tutti_array_load(&array, (tutti_array_source){.name = argv[i]}, &error);
        if (!status) status = tutti_array_save(&array, argv[i + 1], &error);
        tutti_array_free(&array);
        if (status) {
            fprintf(stderr, "%s\n", error.message);
            return EXIT_FAILURE;
        }
    }
    return EXIT_SUCCESS;
}
