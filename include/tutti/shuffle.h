/* Shuffles that trade storage for traffic: MapReduce, sorting, and feeding batches to training. See docs/shuffles.md.
 * A collective call gives all ranks the same status and message. Routes are chosen for the cluster that tutti_start
 * found; without that call, all ranks are taken to be equally well connected. */
#ifndef TUTTI_SHUFFLE_H
#define TUTTI_SHUFFLE_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <tutti/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How data reaches the rank that requires it. The result never depends on the route. */
typedef enum {
    TUTTI_ROUTE_AUTO,   /* the one that is predicted to be fastest */
    TUTTI_ROUTE_PLAIN,  /* uncoded, from the nearest ranks that hold a copy */
    TUTTI_ROUTE_XOR,    /* in packets that each serve several receivers, which relay them along a chain */
    TUTTI_ROUTE_SERVER, /* uncoded, from the server; only for a feed */
} tutti_route;

/* What one shuffle moved between ranks, counted as it ran. The same on all ranks. */
typedef struct {
    tutti_route route;            /* the route that was used */
    uint64_t total_bytes;         /* all data that ranks required, local or not */
    uint64_t missing_bytes;       /* the part that was not local; replicas and caches lower it */
    uint64_t multicast_bytes;     /* every packet counted once; XOR lowers it */
    uint64_t wire_bytes;          /* every packet counted once for each hop */
    uint64_t most_received_bytes; /* by one rank */
    double seconds;               /* of the slowest rank, with planning, encoding and decoding */
} tutti_shuffle_report;

/* ---- MapReduce ---- */

/* With K ranks and r replicas, the input is cut into C(K, r) batches, one for each group of r ranks. */
enum { TUTTI_MAX_BATCHES = 100000, TUTTI_MAX_REPLICAS = 64 };

/* `data` need not be aligned. */
typedef struct {
    const void *data;
    size_t bytes;
} tutti_bytes;

/* Takes the output of `map`. A failure to emit fails the job, so `map` need not report it. */
typedef struct tutti_emitter tutti_emitter;

/* Set one of `reduce` and `reduce_bytes`. What a callback is given is valid until it returns. */
typedef struct {
    int replicas; /* how many ranks map each batch; 0 means 1 */
    tutti_route route;
    void *context; /* passed to the callbacks */

    /* Maps part `batch` of an input cut into `batch_count` parts. With one replica, part i goes to rank i. All replicas
     * must emit the same bytes in the same order; if they do not, the job fails before anything is reduced. */
    tutti_status (*map)(void *context, int batch, int batch_count, tutti_emitter *emitter, tutti_error *error);

    /* For tutti_emit: called on one rank for each key, with its values in the order of the input. */
    tutti_status (*reduce)(void *context, tutti_bytes key, const tutti_bytes *values, size_t count, tutti_error *error);

    /* For tutti_emit_bytes: called once on every rank, with what each batch emitted to it, aligned for any type.
     * If it is called on one rank it is called on all, so it may use collectives. */
    tutti_status (*reduce_bytes)(void *context, const tutti_bytes *parts, int batch_count, tutti_error *error);
} tutti_mapreduce_job;

/* Emits a copy of a key and a value, of any sizes. */
void tutti_emit(tutti_emitter *emitter, const void *key, size_t key_bytes, const void *value, size_t value_bytes);

/* Appends a copy of the bytes to what this batch gives to a rank. */
void tutti_emit_bytes(tutti_emitter *emitter, int rank, const void *data, size_t bytes);

/* Maps, shuffles and reduces. Collective, with the same replicas and route on all ranks. `report` may be NULL. */
tutti_status tutti_mapreduce(MPI_Comm comm, const tutti_mapreduce_job *job, tutti_shuffle_report *report,
                             tutti_error *error);

/* ---- Sorting ---- */

typedef enum {
    TUTTI_KEY_BYTES,    /* of any length, ordered as by memcmp */
    TUTTI_KEY_UNSIGNED, /* integers of 1, 2, 4 or 8 bytes */
    TUTTI_KEY_SIGNED,
    TUTTI_KEY_FLOAT, /* IEEE 754, of 2, 4 or 8 bytes; both zeros are equal, and NaN comes last */
} tutti_key_type;

/* This rank's rows, and a key for each. Both are contiguous, and may be the same memory. */
typedef struct {
    size_t row_count; /* may differ between ranks, unlike the sizes and the type */
    const void *rows;
    size_t row_bytes;
    const void *keys;
    size_t key_bytes;
    tutti_key_type key_type;
} tutti_sort_input;

typedef struct {
    void *rows;
    size_t row_count;
} tutti_sort_output;

/* Sorts the rows of all ranks by their keys, and gives each rank about an equal share: rank 0 the smallest, and so on.
 * Rows with equal keys keep their order, by rank and then by index. Collective. `report` may be NULL. */
tutti_status tutti_sort(MPI_Comm comm, const tutti_sort_input *input, tutti_sort_output *output,
                        tutti_shuffle_report *report, tutti_error *error);
void tutti_sort_output_free(tutti_sort_output *output);

/* ---- Feeding batches to training ---- */

/* A server holds a data set. Every other rank is a worker, which caches part of it. */
typedef struct tutti_feed tutti_feed;

/* The same on all ranks. */
typedef struct {
    int server;        /* its rank */
    size_t rows;       /* at most INT_MAX */
    size_t row_bytes;  /* at least 1 */
    size_t cache_rows; /* of each worker; at least a batch, which is rows / workers rounded up */
    uint64_t seed;     /* the batches depend only on it, `rows` and the number of workers */
} tutti_feed_options;

/* A worker's rows for one epoch, in random order. Empty on the server. Valid until the next call on the feed. */
typedef struct {
    size_t rows;
    void *data;       /* rows * row_bytes bytes, which the worker may overwrite */
    const int *index; /* of each row in the data set */
} tutti_batch;

/* Collective. Only the server passes `data`, which is not copied: it must stay as it is until the feed
 * is freed. Moves nothing; the caches fill during the first epochs. A worker holds its cache and one batch. */
tutti_status tutti_feed_create(MPI_Comm comm, const tutti_feed_options *options, const void *data, tutti_feed **feed,
                               tutti_error *error);

/* Redistributes all rows at random. Collective, with the same route on all ranks. `report` may be NULL. */
tutti_status tutti_feed_next(tutti_feed *feed, tutti_route route, tutti_batch *batch, tutti_shuffle_report *report,
                             tutti_error *error);

/* Collective. Takes NULL too. */
void tutti_feed_free(tutti_feed *feed);

#ifdef __cplusplus
}
#endif

#endif
