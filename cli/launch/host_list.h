/* The hosts that a launcher is given: by a host file, an option or a scheduler. tutti takes only their names and
 * order from such a list; what the launcher makes of it is in the job map. */
#pragma once

#include "launch/launch_line.h"
#include "topology/cluster.h"

constexpr int TUTTI_MAX_SLOTS = 1 << 24;
constexpr int TUTTI_UNSPECIFIED = -1;

/* One line of a host file. */
typedef struct {
    int host;
    int slot_count, max_slot_count; /* or TUTTI_UNSPECIFIED */
} tutti_host_entry;

/* A zeroed list is an empty one. */
typedef struct {
    tutti_cluster names; /* vertex i is host i, spelled as the launcher knows it */
    char **host_options; /* by host: the further words of its line, each after a blank; or null */
    tutti_host_entry *entries;
    int entry_count;
    int slot_count; /* the sum of tutti_host_entry_count_slots() */
    size_t host_capacity, entry_capacity;
    bool is_allocation; /* a scheduler's, which the launcher reads by itself */
} tutti_host_list;

/* Appends an entry, whose `host` is ignored. A host may come again. `options` may be null. */
tutti_status tutti_host_list_add(tutti_host_list *list, const char *name, tutti_host_entry entry, const char *options,
                                 tutti_error *error);

/* Leaves one entry for each host, as Open MPI does. With `counts_bare_names`, a lone bare name gets one slot. */
void tutti_host_list_merge(tutti_host_list *list, bool counts_bare_names);

/* Whether an entry has words that only a host file can pass on, such as port=. */
bool tutti_host_list_has_options(const tutti_host_list *list);

/* Returns the host of each slot, in the order of the entries, for free(). */
int *tutti_host_list_expand(const tutti_host_list *list);

/* Returns the host that is this machine, or -1. May resolve the hosts' names. */
int tutti_host_list_find_local(const tutti_host_list *list);

void tutti_host_list_free(tutti_host_list *list);

static inline const char *tutti_host_list_get_name(const tutti_host_list *list, int host)
{
    return list->names.vertices[host].name;
}

/* A bare name counts as one slot, although Open MPI gives it all of the host's cores. */
static inline int tutti_host_entry_count_slots(tutti_host_entry entry)
{
    if (entry.slot_count != TUTTI_UNSPECIFIED) return entry.slot_count;
    return entry.max_slot_count != TUTTI_UNSPECIFIED ? entry.max_slot_count : 1;
}

/* The readers append to a list, which the caller frees also after a failure. */

/* Reads a host file in the format of Open MPI, Hydra, PBS or SLURM_HOSTFILE. */
tutti_status tutti_hostfile_read(tutti_host_list *list, const char *path, tutti_error *error);

/* The same for `text`, which it overwrites. `origin` names the text in messages. */
tutti_status tutti_hostfile_parse(tutti_host_list *list, char *text, const char *origin, tutti_error *error);

/* Reads the list that the line's mpiexec uses: from its options, its variables or the scheduler. The list stays empty
 * if there is none of these. */
tutti_status tutti_host_list_find(tutti_host_list *list, const tutti_launch_line *line, tutti_error *error);
