/* Makes a ring with each topology constructor, checks that it is that ring, and prints a line for each: its name and
 * the world ranks in the ring's order. */
#include <mpi.h>
#include <stdio.h>

constexpr int MAX_RANKS = 16;
constexpr int HEAVY_WEIGHT = 100;

static int rank_count, world_rank;

static void check_topology(bool condition, const char *name)
{
    if (condition) return;
    fprintf(stderr, "%s: the topology is wrong\n", name);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* Checks that the first neighbour of each rank is its predecessor, prints the ring, and frees it. */
static void print_ring(const char *name, MPI_Comm ring)
{
    if (ring == MPI_COMM_NULL) return;

    int rank, size, neighbors[2], members[MAX_RANKS];
    MPI_Errhandler handler;
    MPI_Comm_rank(ring, &rank);
    MPI_Comm_size(ring, &size);
    MPI_Comm_get_errhandler(ring, &handler);

    MPI_Neighbor_allgather(&rank, 1, MPI_INT, neighbors, 1, MPI_INT, ring);
    check_topology(neighbors[0] == (rank + size - 1) % size && handler == MPI_ERRORS_ARE_FATAL, name);

    MPI_Gather(&world_rank, 1, MPI_INT, members, 1, MPI_INT, 0, ring);
    if (rank == 0) {
        fputs(name, stdout);
        for (int i = 0; i < size; i++) printf(" %d", members[i]);
        putchar('\n');
        fflush(stdout);
    }
    MPI_Comm_free(&ring);
}

/* A heavy ring, and light edges two steps ahead, which alone would favour another order. */
static MPI_Comm create_weighted_ring(void)
{
    MPI_Comm ring;
    int sources[] = {(world_rank + rank_count - 1) % rank_count, (world_rank + rank_count - 2) % rank_count};
    int destinations[] = {(world_rank + 1) % rank_count, (world_rank + 2) % rank_count};
    int source_weights[] = {HEAVY_WEIGHT + sources[0], 1}, destination_weights[] = {HEAVY_WEIGHT + world_rank, 1};
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, sources, source_weights, 2, destinations, destination_weights,
                                   MPI_INFO_NULL, 1, &ring);

    int rank;
    MPI_Comm_rank(ring, &rank);
    MPI_Dist_graph_neighbors(ring, 2, sources, source_weights, 2, destinations, destination_weights);
    check_topology(destinations[1] == (rank + 2) % rank_count && destination_weights[0] == HEAVY_WEIGHT + rank &&
                       source_weights[0] == HEAVY_WEIGHT + sources[0] && source_weights[1] == 1,
                   "weighted");
    return ring;
}

/* Rank 0 names all edges. */
static MPI_Comm create_unweighted_ring(void)
{
    MPI_Comm ring;
    int sources[MAX_RANKS], degrees[MAX_RANKS], destinations[MAX_RANKS];
    int *volatile unweighted = MPI_UNWEIGHTED; /* the compiler would take it for an empty array */
    for (int i = 0; i < rank_count; i++) {
        sources[i] = i;
        degrees[i] = 1;
        destinations[i] = (i + 1) % rank_count;
    }

    MPI_Dist_graph_create(MPI_COMM_WORLD, world_rank ? 0 : rank_count, sources, degrees, destinations, unweighted,
                          MPI_INFO_NULL, 1, &ring);

    int in_degree, out_degree, is_weighted;
    MPI_Dist_graph_neighbors_count(ring, &in_degree, &out_degree, &is_weighted);
    check_topology(in_degree == 1 && out_degree == 1 && !is_weighted, "unweighted");
    return ring;
}

static MPI_Comm create_grid(int size, int reorder)
{
    MPI_Comm ring;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, (int[]){1}, reorder, &ring);
    return ring;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);

    print_ring("grid", create_grid(rank_count, 1));
    print_ring("smaller", create_grid(rank_count - 1, 1));
    print_ring("fixed", create_grid(rank_count, 0));
    print_ring("weighted", create_weighted_ring());
    print_ring("unweighted", create_unweighted_ring());
    return MPI_Finalize();
}
