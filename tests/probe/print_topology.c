/* Starts tutti, checks that all ranks hold the same cluster, and prints it. */
#include "comm/context.h"

#include <stdlib.h>
#include <string.h>
#include <tutti/tutti.h>
#include <xxhash.h>

int main(int argc, char **argv)
{
    int rank;
    tutti_error error;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (tutti_start(&error)) {
        if (!rank) fprintf(stderr, "%s\n", error.message);
        MPI_Finalize();
        return EXIT_FAILURE;
    }
    const tutti_context *context = tutti_context_get();
    char *text = tutti_cluster_format(&context->cluster);
    uint64_t hash = XXH64(text, strlen(text), 0);
    hash = XXH64(context->vertex_of_rank, context->rank_count * sizeof(int), hash);
    uint64_t root_hash = hash;
    MPI_Bcast(&root_hash, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    if (!rank) fputs(text, stdout);
    free(text);
    MPI_Finalize();
    return root_hash == hash ? EXIT_SUCCESS : EXIT_FAILURE;
}
