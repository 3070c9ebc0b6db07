/* What ranks have measured, as fixed-size records without pointers. A profile describes one rank, or several after
 * merging. The same records travel in a reduction at MPI_Finalize and lie in the checkpoint file. Needs no MPI. */
#pragma once

#include "util/base.h"

typedef enum {
    TUTTI_CALLS_COLLECTIVES, /* the blocking ones that the call statistics also count */
    TUTTI_CALLS_OTHER_COLLECTIVES,
    TUTTI_CALLS_MESSAGES,
    TUTTI_CALLS_STARTING,
    TUTTI_CALLS_WAITING,
    TUTTI_CALLS_ONE_SIDED,
    TUTTI_CALLS_FILES,
    TUTTI_CALLS_COMMUNICATORS,
    TUTTI_CALL_KINDS
} tutti_call_kind;

extern const char *const tutti_call_kind_names[TUTTI_CALL_KINDS];

constexpr int TUTTI_MESSAGE_CLASS_COUNT = 8;
constexpr int TUTTI_TIME_SLICE_COUNT = 4096;
constexpr int TUTTI_MAX_RANK_GROUPS = 128;
constexpr int TUTTI_MAX_PROFILE_ROWS = 2048;
constexpr int TUTTI_MAX_PROFILE_SITES = 128;
constexpr int TUTTI_MAX_PROFILE_OBJECTS = 24;
constexpr int TUTTI_MAX_PROFILE_PAIRS = 16;
constexpr int TUTTI_MAX_REGIONS = 64;
constexpr int TUTTI_REGION_NAME_BYTES = 64;

typedef struct {
    double call_count, seconds;
} tutti_call_time;

/* The calls of one collective function, in one size class, with one algorithm. */
typedef struct {
    char function[32], served_by[64];
    double min_bytes, max_bytes; /* `max_bytes` is INFINITY in the last class */
    double call_count, bytes;    /* a call counts once for its whole communicator */
    double seconds, lower_bound_seconds;
} tutti_collective_row;

typedef struct {
    double message_count, bytes;
} tutti_message_totals;

typedef struct {
    int from, to;
    tutti_message_totals totals;
} tutti_rank_pair;

/* The calls of one MPI function that return to one address. */
typedef struct {
    uint64_t object_key; /* zero if no loaded file contains the address */
    uint64_t offset;     /* the return address, as in the object's ELF file */
    char call[40];
    double call_count, seconds;
    double max_rank_seconds;
    int max_rank; /* the rank that spent `max_rank_seconds` here */
} tutti_site_totals;

typedef struct {
    uint64_t key; /* a hash of `path` */
    char path[504];
} tutti_object_file;

typedef struct {
    char name[TUTTI_REGION_NAME_BYTES];
    double entry_count, seconds, mpi_seconds;
} tutti_region_totals;

/* Times and counts are sums over the ranks. When a list is full, merging drops its smallest entries. */
typedef struct {
    tutti_call_time times[TUTTI_CALL_KINDS];
    double short_call_seconds;     /* in communication calls that were shorter than a time slice */
    double processor_wait_seconds; /* that the computation has lost by sharing processors */

    /* What the links' rates and latencies predict for the messages and all-to-alls that were sent: */
    double model_transfer_seconds, model_latency_seconds;

    /* For each time slice, the longest time that one rank spent outside communication. */
    float max_compute_seconds[TUTTI_TIME_SLICE_COUNT];

    tutti_message_totals message_classes[TUTTI_MESSAGE_CLASS_COUNT]; /* point-to-point only */
    int pair_count, site_count, object_count, region_count, row_count;
    tutti_rank_pair pairs[TUTTI_MAX_PROFILE_PAIRS];   /* descending by bytes */
    tutti_site_totals sites[TUTTI_MAX_PROFILE_SITES]; /* descending by seconds */
    tutti_object_file objects[TUTTI_MAX_PROFILE_OBJECTS];
    tutti_region_totals regions[TUTTI_MAX_REGIONS];
    tutti_collective_row rows[TUTTI_MAX_PROFILE_ROWS]; /* last, so that a checkpoint can omit the unused ones */
} tutti_job_profile;

/* What the report keeps for each rank. `run_seconds` is zero for a rank that has left no record. */
typedef struct {
    char host[72];
    double run_seconds, mpi_seconds, communication_seconds;
    float sent_bytes[TUTTI_MAX_RANK_GROUPS]; /* by the receiver's group; includes all-to-alls */
} tutti_rank_totals;

/* Returns the number of consecutive ranks that share a row and a column of the traffic matrix. */
static inline int tutti_rank_group_get_size(int rank_count)
{
    return (rank_count - 1) / TUTTI_MAX_RANK_GROUPS + 1;
}

/* Returns the largest size in a class of messages, in bytes. The last class also holds all larger sizes. */
static inline double tutti_message_class_get_limit(int message_class)
{
    return (double)((size_t)64 << 3 * message_class);
}

/* Returns the length of a time slice for a run of `run_seconds`: the shortest power of two that covers the run. */
double tutti_time_slice_get_seconds(double run_seconds);

/* Lengthens the slices of one rank's per-slice times from `from_seconds` to `to_seconds`, by adding neighbours. */
void tutti_time_slices_coarsen(float slices[TUTTI_TIME_SLICE_COUNT], double from_seconds, double to_seconds);

/* Each adds an entry to the one with the same key, or else to its list. */
void tutti_job_profile_add_pair(tutti_job_profile *profile, const tutti_rank_pair *pair);
void tutti_job_profile_add_site(tutti_job_profile *profile, const tutti_site_totals *site);
void tutti_job_profile_add_object(tutti_job_profile *profile, const tutti_object_file *object);
void tutti_job_profile_add_row(tutti_job_profile *profile, const tutti_collective_row *row);

/* Adds `other` to `profile`. Their time slices must have the same length. */
void tutti_job_profile_merge(tutti_job_profile *profile, const tutti_job_profile *other);

/* Sorts the rows and the regions, the costliest first. */
void tutti_job_profile_sort(tutti_job_profile *profile);

/* Returns the path of the object file with `key`, or "". */
const char *tutti_job_profile_get_object_path(const tutti_job_profile *profile, uint64_t key);
