/* Querying, estimating and comparing job maps. */
#include "launch/job_map.h"

#include "common/locate_format.h"
#include "launch/process.h"

#include <stdlib.h>
#include <string.h>

/* The fields of a rank's line. */
enum { RANK, RANK_COUNT, SEGMENT, HAS_PROGRAM, SIGNATURE, CPUS, HOST_NAME, NODE_NAME, END, FIELD_COUNT };

static void allocate_ranks(tutti_job_map *map, int rank_count)
{
    map->rank_count = rank_count;
    map->ranks = tutti_require_memory(tutti_allocate(rank_count, sizeof *map->ranks));
    map->host_of = tutti_allocate_integers(rank_count);
}

static void set_host(tutti_job_map *map, int rank, const char *name, const char *host_name)
{
    if (tutti_cluster_add(&map->hosts, name, true, &map->host_of[rank], nullptr)) tutti_require_memory(nullptr);
    if ((size_t)map->hosts.vertex_count > map->host_names.count)
        tutti_argument_list_add(&map->host_names, "%s", host_name);
}

/* Returns false unless `line` is complete, and is that of `rank`. */
static bool parse_rank(tutti_job_map *map, int rank, const char *line, bool uses_node_names)
{
    TUTTI_AUTO_ARGUMENTS list = {};
    tutti_argument_list_split(&list, line, " ");
    char **fields = list.items;
    if (list.count < FIELD_COUNT || strncmp(fields[END], TUTTI_LOCATE_END, 1) != 0) return false;

    long rank_count = strtol(fields[RANK_COUNT], nullptr, 10);
    if (strtol(fields[RANK], nullptr, 10) != rank || (rank_count && rank_count != map->rank_count)) return false;

    map->ranks[rank] = (tutti_rank_placement){.segment = (int)strtol(fields[SEGMENT], nullptr, 10),
                                              .signature = strtoull(fields[SIGNATURE], nullptr, 16),
                                              .cpus = tutti_require_memory(strdup(fields[CPUS]))};
    map->is_count_confirmed |= rank_count > 0;
    map->lacks_program |= !strcmp(fields[HAS_PROGRAM], "0");
    set_host(map, rank, fields[uses_node_names ? NODE_NAME : HOST_NAME], fields[HOST_NAME]);
    return true;
}

static int compare_rank_lines(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

/* Launchers add lines and labels of their own. Returns false unless each rank has one line. */
static bool parse_output(tutti_job_map *map, char *output, bool uses_node_names)
{
    TUTTI_AUTO_ARGUMENTS rank_lines = {};
    while (output) {
        const char *line = strsep(&output, "\n");
        const char *rank = strstr(line, TUTTI_LOCATE_RANK), *variable = strstr(line, TUTTI_LOCATE_VARIABLE);
        if (rank) tutti_argument_list_add(&rank_lines, "%s", rank + strlen(TUTTI_LOCATE_RANK));
        if (variable) tutti_argument_list_add(&map->variables, "%s", variable + strlen(TUTTI_LOCATE_VARIABLE));
    }
    if (!rank_lines.count) return false;

    qsort(rank_lines.items, rank_lines.count, sizeof *rank_lines.items, compare_rank_lines);
    allocate_ranks(map, (int)rank_lines.count);
    for (int rank = 0; rank < map->rank_count; rank++)
        if (!parse_rank(map, rank, rank_lines.items[rank], uses_node_names)) return false;
    return true;
}

/* After ranks that exit at once, Open MPI 5's mpiexec sometimes hangs, and Hydra sometimes fails. */
static bool has_every_rank(char *output)
{
    tutti_job_map map = {};
    bool is_complete = parse_output(&map, output, false) && map.is_count_confirmed;
    tutti_job_map_free(&map);
    return is_complete;
}

tutti_status tutti_job_map_query(tutti_job_map *map, const tutti_launch_line *line, const tutti_line_edit *edit,
                                 const char *self, double timeout_seconds, tutti_error *error)
{
    TUTTI_AUTO_ARGUMENTS wrapper = {};
    TUTTI_AUTO_ARGUMENTS command = {};
    TUTTI_AUTO_FREE char *output = nullptr;
    tutti_argument_list_append(&wrapper, (char *[]){(char *)self, "locate", nullptr});

    tutti_status status = tutti_launch_line_build(line, edit, &wrapper, TUTTI_LOCATE_PROGRAMS, &command, error);
    double start_time = tutti_now();
    if (!status) status = tutti_process_capture(&command, timeout_seconds, has_every_rank, &output, error);
    map->query_seconds = tutti_now() - start_time;

    if (status || parse_output(map, output, line->launcher.kind == TUTTI_SRUN)) return status;
    return tutti_fail(error, TUTTI_IO, "not every rank replied");
}

void tutti_job_map_estimate(tutti_job_map *map, const tutti_host_list *list, int rank_count)
{
    TUTTI_AUTO_FREE int *host_of_slot = tutti_host_list_expand(list);
    allocate_ranks(map, rank_count ? MIN(rank_count, list->slot_count) : list->slot_count);

    for (int rank = 0; rank < map->rank_count; rank++) {
        const char *name = tutti_host_list_get_name(list, host_of_slot[rank]);
        set_host(map, rank, name, name);
        map->ranks[rank].cpus = tutti_require_memory(strdup(""));
    }
}

/* Returns the variable, as NAME=VALUE or NAME, whose name is that of `variable`; or null. */
static const char *find_variable(const tutti_job_map *map, const char *variable)
{
    size_t length = strcspn(variable, "=");
    for (size_t i = 0; i < map->variables.count; i++) {
        const char *candidate = map->variables.items[i];
        if (strcspn(candidate, "=") == length && !strncmp(candidate, variable, length)) return candidate;
    }
    return nullptr;
}

const char *tutti_job_map_get_variable(const tutti_job_map *map, const char *name)
{
    const char *variable = find_variable(map, name);
    const char *sign = variable ? strchr(variable, '=') : nullptr;
    return sign ? sign + 1 : nullptr;
}

int *tutti_job_map_find_counterparts(const tutti_job_map *map, const int *host_of)
{
    constexpr int NONE = -1;
    TUTTI_AUTO_FREE int *first_rank = tutti_allocate_integers(map->hosts.vertex_count);
    TUTTI_AUTO_FREE int *next_rank = tutti_allocate_integers(map->rank_count); /* on the same host */
    for (int host = 0; host < map->hosts.vertex_count; host++) first_rank[host] = NONE;
    for (int rank = map->rank_count - 1; rank >= 0; rank--) {
        next_rank[rank] = first_rank[map->host_of[rank]];
        first_rank[map->host_of[rank]] = rank;
    }

    int *counterparts = tutti_allocate_integers(map->rank_count);
    for (int rank = 0; rank < map->rank_count; rank++) {
        int counterpart = first_rank[host_of[rank]];
        if (counterpart == NONE) {
            free(counterparts);
            return nullptr;
        }
        counterparts[rank] = counterpart;
        first_rank[host_of[rank]] = next_rank[counterpart];
    }
    return counterparts;
}

/* Returns what differs, or null. */
static const char *find_difference(const tutti_job_map *original, const tutti_job_map *actual, int rank,
                                   int counterpart)
{
    const tutti_rank_placement *expected = &original->ranks[counterpart], *record = &actual->ranks[rank];
    const char *expected_host = tutti_job_map_get_host(original, original->host_of[counterpart]);

    if (strcmp(tutti_job_map_get_host(actual, actual->host_of[rank]), expected_host) != 0) return "host";
    if (record->segment != original->ranks[rank].segment) return "program";
    if (strcmp(record->cpus, expected->cpus) != 0) return "CPU binding";
    if (record->signature != expected->signature) return "local rank, memory binding or set of GPUs";
    return nullptr;
}

tutti_status tutti_job_map_compare(const tutti_job_map *original, const int *host_of, const tutti_job_map *actual,
                                   tutti_error *error)
{
    TUTTI_AUTO_FREE int *counterparts = tutti_job_map_find_counterparts(original, host_of);
    if (!counterparts || actual->rank_count != original->rank_count)
        return tutti_fail(error, TUTTI_INVALID, "the number of ranks would change");

    for (int rank = 0; rank < original->rank_count; rank++) {
        const char *difference = find_difference(original, actual, rank, counterparts[rank]);
        if (difference) return tutti_fail(error, TUTTI_INVALID, "rank %d would get another %s", rank, difference);
    }
    return TUTTI_OK;
}

static bool is_layout_variable(const char *variable)
{
    static const char *const prefixes[] = {TUTTI_LAYOUT_VARIABLES};
    return tutti_has_any_prefix(variable, prefixes, TUTTI_COUNT(prefixes));
}

void tutti_job_map_restore_variables(const tutti_job_map *original, const tutti_job_map *actual,
                                     tutti_argument_list *run_options)
{
    for (size_t i = 0; i < actual->variables.count; i++) {
        const char *variable = actual->variables.items[i];
        if (is_layout_variable(variable) && !find_variable(original, variable))
            tutti_argument_list_add(run_options, "--environment=%.*s", (int)strcspn(variable, "="), variable);
    }

    /* A value may change on other hosts although rank 0's does not. */
    for (size_t i = 0; i < original->variables.count; i++) {
        const char *variable = original->variables.items[i];
        if (is_layout_variable(variable) && strchr(variable, '='))
            tutti_argument_list_add(run_options, "--environment=%s", variable);
    }
}

void tutti_job_map_free(tutti_job_map *map)
{
    for (int rank = 0; rank < map->rank_count; rank++) free(map->ranks[rank].cpus);
    free(map->ranks);
    free(map->host_of);
    tutti_cluster_free(&map->hosts);
    tutti_argument_list_free(&map->host_names);
    tutti_argument_list_free(&map->variables);
    *map = (tutti_job_map){};
}
