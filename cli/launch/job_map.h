/* Where a launcher starts each rank, and what it gives it. tutti asks the launcher by running `tutti locate` in place
 * of the programs. */
#pragma once

#include "launch/host_list.h"

typedef struct {
    int segment;
    uint64_t signature; /* of the local rank, the memory binding and the visible GPUs */
    char *cpus;         /* such as "0-3,8" */
} tutti_rank_placement;

/* A zeroed map is an empty one. Hosts are numbered in the order of their first ranks. */
typedef struct {
    int rank_count;
    tutti_rank_placement *ranks;
    int *host_of;                   /* by rank */
    tutti_cluster hosts;            /* vertex i is host i: under srun by its node name, and else by its host name */
    tutti_argument_list host_names; /* by host */
    tutti_argument_list variables;  /* some of rank 0's; see common/locate_format.h */
    bool is_count_confirmed;        /* the launcher has told the ranks their number */
    double query_seconds;           /* that the helper job took */
    bool lacks_program;             /* some rank cannot find its program */
} tutti_job_map;

/* Runs the edited line as a helper job. `self` is the path of the tutti command. Free `map` also after a failure.
 * Returns TUTTI_LIMIT after `timeout_seconds`. */
tutti_status tutti_job_map_query(tutti_job_map *map, const tutti_launch_line *line, const tutti_line_edit *edit,
                                 const char *self, double timeout_seconds, tutti_error *error);

/* Assumes instead that `rank_count` ranks, or as many as there are slots, fill the slots of `list` in order. */
void tutti_job_map_estimate(tutti_job_map *map, const tutti_host_list *list, int rank_count);

/* Returns the value of one of rank 0's variables, or null. */
const char *tutti_job_map_get_variable(const tutti_job_map *map, const char *name);

/* For ranks that move to the hosts in `host_of`: returns for each the rank of `map` that had its host and local rank,
 * for free(). Returns null if some host would get another number of ranks. */
int *tutti_job_map_find_counterparts(const tutti_job_map *map, const int *host_of);

/* Fails unless `actual` is `original` with the ranks on the hosts in `host_of`: each rank keeps its program, and has
 * the record of its counterpart. The message names the first difference. */
tutti_status tutti_job_map_compare(const tutti_job_map *original, const int *host_of, const tutti_job_map *actual,
                                   tutti_error *error);

/* Adds the options of `tutti run` that give the ranks of `actual` the layout variables of `original`. */
void tutti_job_map_restore_variables(const tutti_job_map *original, const tutti_job_map *actual,
                                     tutti_argument_list *run_options);

void tutti_job_map_free(tutti_job_map *map);

static inline const char *tutti_job_map_get_host(const tutti_job_map *map, int host)
{
    return map->hosts.vertices[host].name;
}
