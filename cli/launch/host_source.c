/* Finding the host list that an mpiexec uses. A wrong guess costs only the reordering, because every edited line is
 * compared with the launcher's own job. */
#include "launch/host_list.h"
#include "launch/memory_file.h"
#include "topology/hostlist.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

static tutti_status add_counted_host(tutti_host_list *list, const char *name, long slot_count, tutti_error *error)
{
    if (slot_count < 1 || slot_count > TUTTI_MAX_SLOTS)
        return tutti_fail(error, TUTTI_INVALID, "the scheduler gives no number of slots for %.60s", name);

    tutti_host_entry entry = {.slot_count = (int)slot_count, .max_slot_count = TUTTI_UNSPECIFIED};
    return tutti_host_list_add(list, name, entry, nullptr, error);
}

/* A position in one of Slurm's lists of counts, such as 4(x2),1. */
typedef struct {
    tutti_host_list *list;
    const char *cursor;
    long count, repeat_count;
} slurm_reader;

static tutti_status add_slurm_node(void *context, const char *name, tutti_error *error)
{
    slurm_reader *reader = context;
    if (reader->repeat_count < 1) {
        char *end;
        reader->count = strtol(reader->cursor, &end, 10);
        reader->repeat_count = strncmp(end, "(x", 2) ? 1 : strtol(end + 2, &end, 10);
        reader->cursor = end + strspn(end, "),");
    }

    reader->repeat_count--;
    return add_counted_host(reader->list, name, reader->count, error);
}

static tutti_status read_slurm_nodes(tutti_host_list *list, const char *nodes, tutti_error *error)
{
    const char *counts = getenv("SLURM_TASKS_PER_NODE");
    slurm_reader reader = {.list = list, .cursor = counts ? counts : ""};
    return tutti_hostlist_expand(nodes, add_slurm_node, &reader, error);
}

/* Reads "NAME COUNT NAME COUNT ...", up to `max_host_count` hosts. */
static tutti_status read_pairs(tutti_host_list *list, const char *text, size_t max_host_count, tutti_error *error)
{
    TUTTI_AUTO_ARGUMENTS words = {};
    tutti_argument_list_split(&words, text, " \t");

    tutti_status status = TUTTI_OK;
    for (size_t i = 0; !status && i < MIN(words.count / 2, max_host_count); i++)
        status = add_counted_host(list, words.items[2 * i], strtol(words.items[2 * i + 1], nullptr, 10), error);
    return status;
}

static tutti_status read_lsf_hosts(tutti_host_list *list, const char *text, tutti_error *error)
{
    return read_pairs(list, text, SIZE_MAX, error);
}

static tutti_status read_grid_engine_file(tutti_host_list *list, const char *path, tutti_error *error)
{
    TUTTI_AUTO_FREE char *text = nullptr;
    tutti_status status = tutti_text_read(path, "host file", TUTTI_MAX_LAUNCHER_FILE_BYTES, &text, error);
    for (char *cursor = text; !status && *cursor;) status = read_pairs(list, tutti_text_next_line(&cursor), 1, error);
    return status;
}

/* A site may set a default host file that has only comments. */
static tutti_status read_default_file(tutti_host_list *list, const char *path, tutti_error *error)
{
    tutti_status status = tutti_hostfile_read(list, path, error);
    return list->entry_count ? status : TUTTI_OK;
}

static tutti_status read_option(tutti_host_list *list, const tutti_launch_line *line, tutti_error *error)
{
    const tutti_launcher_option *last = tutti_launch_line_find_option(line, TUTTI_ROLE_HOSTS);
    if (!(line->roles & TUTTI_ROLE_HOST_LIST)) return tutti_hostfile_read(list, last->value, error);

    tutti_status status = TUTTI_OK;
    const tutti_option_list *options = &line->segments[0].options;
    for (size_t i = 0; !status && i < options->count; i++) {
        if (!(options->items[i].roles & TUTTI_ROLE_HOST_LIST)) continue;
        TUTTI_AUTO_FREE char *text = tutti_require_memory(strdup(options->items[i].value));
        for (char *comma = strchr(text, ','); comma; comma = strchr(comma, ',')) *comma = '\n';
        status = tutti_hostfile_parse(list, text, options->items[i].arguments.items[0], error);
    }
    return status;
}

tutti_status tutti_host_list_find(tutti_host_list *list, const tutti_launch_line *line, tutti_error *error)
{
    constexpr unsigned OPEN_MPI_BIT = 1 << TUTTI_OPEN_MPI;
    constexpr unsigned HYDRA_BIT = 1 << TUTTI_HYDRA;
    static const struct {
        const char *variable;
        tutti_status (*read)(tutti_host_list *list, const char *value, tutti_error *error);
        unsigned launcher_mask;
        bool is_allocation;
    } sources[] = {
        {"HYDRA_HOST_FILE", read_default_file, HYDRA_BIT, false},
        {"I_MPI_HYDRA_HOST_FILE", read_default_file, HYDRA_BIT, false},
        {"SLURM_JOB_NODELIST", read_slurm_nodes, OPEN_MPI_BIT | HYDRA_BIT, true},
        {"LSB_MCPU_HOSTS", read_lsf_hosts, OPEN_MPI_BIT | HYDRA_BIT, true},
        {"PE_HOSTFILE", read_grid_engine_file, OPEN_MPI_BIT | HYDRA_BIT, true},
        {"PBS_NODEFILE", tutti_hostfile_read, OPEN_MPI_BIT | HYDRA_BIT, true},
        {"OMPI_MCA_orte_default_hostfile", read_default_file, OPEN_MPI_BIT, false},
        {"PRTE_MCA_prte_default_hostfile", read_default_file, OPEN_MPI_BIT, false},
    };

    if (tutti_launch_line_find_option(line, TUTTI_ROLE_HOSTS)) return read_option(list, line, error);

    for (int i = 0; i < TUTTI_COUNT(sources); i++) {
        const char *value = getenv(sources[i].variable);
        if (!value || !*value || !(sources[i].launcher_mask & 1U << line->launcher.kind)) continue;
        list->is_allocation = sources[i].is_allocation;
        return sources[i].read(list, value, error);
    }
    return TUTTI_OK;
}
