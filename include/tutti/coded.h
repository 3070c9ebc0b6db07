/* Products that do not wait for stragglers, for programs that link to libtutti_coded.
 *
 * Rank 0 of a team is the root: it makes every call below. The other ranks are workers and only
 * serve. One thread at a time may use a team.
 *
 *     tutti_team_create(MPI_COMM_WORLD, NULL, &team, &error);
 *     if (rank == 0) ... operators, products and layers ...
 *     else tutti_team_serve(team);
 *     tutti_team_free(team);
 *     tutti_end_if_lost(exit_code);
 *     MPI_Finalize();
 *
 * A worker that sends no heartbeat for half a second is lost until it responds again. Its blocks go to the others,
 * and the root computes what is missing meanwhile. With no worker left for 10 s, calls fail with TUTTI_MPI.
 *
 * Options are structures whose zeros mean the defaults, and may be NULL. */
#ifndef TUTTI_CODED_H
#define TUTTI_CODED_H

#include <stdbool.h>
#include <tutti/matrix.h>
#include <tutti/shuffle.h>
#include <tutti/tutti.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tutti_team tutti_team;
typedef struct tutti_operator tutti_operator;
typedef struct tutti_layer tutti_layer;

/* The state of the root's current call, or the outcome of its last. */
typedef struct {
    const char *code;
    int workers;
    int split[3];         /* of a matrix product or a layer */
    double storage;       /* the total storage on the workers divided by the size of A, before padding */
    int survives;         /* the number of lost workers that is tolerated in the worst case */
    double handed_out;    /* the fraction of the coded data that has been sent to the workers */
    int needed, received; /* blocks of the result */
    double seconds;
    const bool *late;             /* by rank: it sent under half of an even share, or began long after the others */
    tutti_shuffle_report shuffle; /* of the code unified; otherwise zeros */
    int lost;                     /* workers that are dead, frozen or have left */
    size_t recomputed;            /* entries of the result that the root computed from the operands */
} tutti_progress;

typedef struct {
    /* Called on the root once a second while a call lasts. */
    void (*watch)(void *context, const tutti_progress *progress);
    /* For injecting delays. Called on a worker as it starts a chunk, which is the fraction `share` of the work of the
     * team's `product`-th product. It may sleep, or return the minimum seconds that the chunk should take. That delay
     * ends when the root no longer needs the chunk. */
    double (*pace)(void *context, long product, int chunk, double share);
    void *context;
} tutti_team_options;

/* Collective. At most 1,024 workers. A team of one rank computes its products itself. */
tutti_status tutti_team_create(MPI_Comm comm, const tutti_team_options *options, tutti_team **team, tutti_error *error);

/* The same without options, for a Fortran handle, which other languages can also get. */
tutti_status tutti_team_create_fortran(int comm, tutti_team **team, tutti_error *error);

/* While this rank waits, `requested` is called up to 20 times a second. If it returns other than 0, the root's call
 * fails with TUTTI_INVALID and the team stays usable; a worker leaves the team. */
void tutti_team_set_interrupt(tutti_team *team, int (*requested)(void));

/* On a worker: works for the root until that frees the team. */
void tutti_team_serve(tutti_team *team);

/* On the root. Valid until its next call. */
const tutti_progress *tutti_team_progress(const tutti_team *team);

/* Collective, after the team's operators and layers are freed. Waits for no worker that is unresponsive for 1.5 s. On
 * the root it returns the number of those, which may never take part in a collective call again; elsewhere 0. */
int tutti_team_free(tutti_team *team);

/* Call it on all ranks just before MPI_Finalize, which would wait for lost workers. If this rank's teams have left any
 * behind, it ends the job through MPI_Abort with that exit code, and on their workers it waits up to 30 s for that. It
 * returns where `tutti launch --survive` can end the job. */
void tutti_end_if_lost(int exit_code);

/* In floating point, the error of each entry of a result is at most `tolerance` times that entry of |A| |x|, so a sum
 * of zeros is exactly zero. TUTTI_INACCURATE: the product overflows, or the tolerance is below plain rounding; the
 * output is then undefined. */
typedef struct {
    /* mds, lt, raptor, lt-feedback, walsh, none, replicate or steal. The default is mds; walsh over GF(2^16); and steal
     * for a sparse matrix, which takes only the last three. */
    const char *code;
    double storage;   /* as in tutti_progress, up to 8; default 4/3, or what tolerates one straggler */
    double tolerance; /* default 1e-10, or 1e-3 in single precision */
    /* Only for the code unified, of docs/shuffles.md, whose default storage is what two copies of each block need: */
    int wait_for;      /* this many workers decode the vectors among themselves; default all but one */
    tutti_route route; /* of their shuffle */
} tutti_operator_options;

/* Encodes A and distributes it. A's data is not copied, and must stay unchanged until the operator is freed. */
tutti_status tutti_operator_create(tutti_team *team, const tutti_matrix *a, const tutti_operator_options *options,
                                   tutti_operator **created, tutti_error *error);

/* The memory layout of a dense matrix: row-major or column-major. Its `rows` and `columns` keep their meaning. */
typedef enum { TUTTI_BY_ROWS, TUTTI_BY_COLUMNS } tutti_order_in_memory;

/* The same for a matrix that may be column-major, as in Fortran. */
tutti_status tutti_operator_create_ordered(tutti_team *team, const tutti_matrix *a, tutti_order_in_memory order,
                                           const tutti_operator_options *options, tutti_operator **created,
                                           tutti_error *error);

/* The same for a sparse matrix, whose default storage is 2. */
tutti_status tutti_operator_create_sparse(tutti_team *team, const tutti_sparse_matrix *a,
                                          const tutti_operator_options *options, tutti_operator **created,
                                          tutti_error *error);

/* The same for a dense matrix that the root does not hold: its rows are those of the .npy files, one file after
 * another. Every rank must see the files, which must stay unchanged until the operator is freed. The workers read and
 * encode them, and read them again to replace a lost worker's blocks. A file that is then missing or changed makes this
 * and all later calls on the operator fail. The code is mds, steal, replicate or none. */
tutti_status tutti_operator_create_from_files(tutti_team *team, const char *const *paths, size_t path_count,
                                              const tutti_operator_options *options, tutti_operator **created,
                                              tutti_error *error);

/* Returns the element type and the shape of A, without its data. */
tutti_matrix tutti_operator_get_shape(const tutti_operator *a);

/* Computes y = A x from whichever workers answer first. x and y have A's element type and `vector_count` columns, are
 * row-major and do not overlap. Both are the caller's again on return. */
tutti_status tutti_operator_apply(tutti_operator *a, const void *x, void *y, size_t vector_count, tutti_error *error);

/* Computes y = A' x, without conjugation. The first call distributes the transpose, which doubles the storage. */
tutti_status tutti_operator_apply_transposed(tutti_operator *a, const void *x, void *y, size_t vector_count,
                                             tutti_error *error);

void tutti_operator_free(tutti_operator *a);

enum { TUTTI_NO_STRAGGLERS = -1 };

typedef struct {
    /* khatri-rao, product, polynomial, matdot, polydot, entangled, packed or none. The default depends on `split`. */
    const char *code;
    int split[3];     /* a, p, b: A is cut into a x p blocks and B into p x b; default the fastest that fits */
    int stragglers;   /* to tolerate, or TUTTI_NO_STRAGGLERS; default 1, or whatever a given `split` leaves */
    double tolerance; /* as for operators */
} tutti_matmul_options;

/* Computes C = A B from whichever workers answer first. C overlaps neither. All are the caller's again on return. */
tutti_status tutti_matmul(tutti_team *team, const tutti_matrix *a, const tutti_matrix *b, void *c,
                          const tutti_matmul_options *options, tutti_error *error);

/* The same for operands that may be column-major. C is row-major. */
tutti_status tutti_matmul_ordered(tutti_team *team, const tutti_matrix *a, tutti_order_in_memory a_order,
                                  const tutti_matrix *b, tutti_order_in_memory b_order, void *c,
                                  const tutti_matmul_options *options, tutti_error *error);

typedef struct {
    const char *code; /* polydot (the default) or none */
    int split[2];     /* blocks along the outputs and along the inputs; default the finest that fits */
    int stragglers;   /* as for tutti_matmul */
    double tolerance; /* as for operators */
} tutti_layer_options;

/* A dense layer whose weights W, outputs x inputs doubles, live on the workers in coded form. The root keeps a copy, so
 * `weights` is the caller's again on return. Batches are row-major, with one column for each sample. */
tutti_status tutti_layer_create(tutti_team *team, const tutti_matrix *weights, const tutti_layer_options *options,
                                tutti_layer **created, tutti_error *error);

/* output = W input */
tutti_status tutti_layer_forward(tutti_layer *layer, const double *input, double *output, size_t batch_size,
                                 tutti_error *error);

/* input_gradient = W' output_gradient */
tutti_status tutti_layer_backward(tutti_layer *layer, const double *output_gradient, double *input_gradient,
                                  size_t batch_size, tutti_error *error);

/* W -= rate output_gradient input'. The root keeps up to 256 MiB of a straggler's updates; past that it drops them, and
 * sends the current weights instead. */
tutti_status tutti_layer_update(tutti_layer *layer, double rate, const double *output_gradient, const double *input,
                                size_t batch_size, tutti_error *error);

/* Copies the current W. */
tutti_status tutti_layer_weights(tutti_layer *layer, double *weights, tutti_error *error);

void tutti_layer_free(tutti_layer *layer);

#ifdef __cplusplus
}
#endif

#endif
