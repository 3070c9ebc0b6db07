/* Writing placements and host lists for Open MPI's mpiexec, Hydra and srun. */
#include "launch/launcher_formats.h"

#include "launch/memory_file.h"
#include "topology/hostlist.h"

#include <stdlib.h>
#include <string.h>

/* Returns how many consecutive ranks, from `rank` on, share its host. */
static int count_run(tutti_placement placement, int rank)
{
    int end = rank;
    while (end < placement.rank_count && placement.host_of[end] == placement.host_of[rank]) end++;
    return end - rank;
}

int tutti_placement_count_first_round(tutti_placement placement)
{
    TUTTI_AUTO_FREE int *is_seen = tutti_allocate_integers(placement.host_count);
    int rank = 0;
    for (; rank < placement.rank_count && !is_seen[placement.host_of[rank]]; rank += count_run(placement, rank))
        is_seen[placement.host_of[rank]] = true;
    return rank;
}

bool tutti_placement_is_periodic(tutti_placement placement)
{
    int period = tutti_placement_count_first_round(placement);
    return !memcmp(placement.host_of, placement.host_of + period, (placement.rank_count - period) * sizeof(int));
}

char *tutti_placement_format_hosts(tutti_placement placement)
{
    TUTTI_AUTO_FREE int *is_seen = tutti_allocate_integers(placement.host_count);
    TUTTI_AUTO_FREE const char **names = tutti_require_memory(tutti_allocate(placement.host_count, sizeof *names));
    int name_count = 0;
    for (int rank = 0; rank < placement.rank_count; rank++) {
        int host = placement.host_of[rank];
        if (!is_seen[host]) names[name_count++] = placement.names[host];
        is_seen[host] = true;
    }

    char *text;
    size_t bytes;
    FILE *out = tutti_require_memory(open_memstream(&text, &bytes));
    tutti_hostlist_write(out, names, name_count);
    fclose(out);
    return text;
}

void tutti_placement_write_ranks(tutti_placement placement, const char *const *cpus, FILE *out)
{
    for (int rank = 0; rank < placement.rank_count; rank++) {
        fputs(placement.names[placement.host_of[rank]], out);
        if (cpus) fprintf(out, " %s", cpus[rank]);
        fputc('\n', out);
    }
}

void tutti_placement_write_runs(tutti_placement placement, FILE *out)
{
    int end = placement.rank_count;
    if (tutti_placement_is_periodic(placement)) end = tutti_placement_count_first_round(placement);

    for (int rank = 0; rank < end; rank += count_run(placement, rank))
        fprintf(out, "%s:%d\n", placement.names[placement.host_of[rank]], count_run(placement, rank));
}

void tutti_placement_add_rankmap(tutti_placement placement, tutti_argument_list *options)
{
    TUTTI_AUTO_FREE int *rank_counts = tutti_allocate_integers(placement.host_count);
    for (int rank = 0; rank < placement.rank_count; rank++) rank_counts[placement.host_of[rank]]++;

    TUTTI_AUTO_FREE char *hosts = nullptr;
    size_t bytes;
    FILE *out = tutti_require_memory(open_memstream(&hosts, &bytes));
    for (int host = 0; host < placement.host_count; host++)
        fprintf(out, "%s%s:%d", host ? "," : "", placement.names[host], rank_counts[host]);
    fclose(out);

    TUTTI_AUTO_FREE char *runs = nullptr;
    out = tutti_require_memory(open_memstream(&runs, &bytes));
    for (int rank = 0, run_length; rank < placement.rank_count; rank += run_length) {
        run_length = count_run(placement, rank);
        fprintf(out, run_length > 1 ? ",(%d,1,%d)" : ",%d", placement.host_of[rank], run_length);
    }
    fclose(out);

    tutti_argument_list_append(options, (char *[]){"-hosts", hosts, "-rankmap", nullptr});
    tutti_argument_list_add(options, "(vector%s)", runs);
}

void tutti_host_entry_write(const tutti_host_list *list, tutti_host_entry entry, int host, tutti_launcher_kind kind,
                            FILE *out)
{
    const char *name = tutti_host_list_get_name(list, host), *options = list->host_options[host];
    int slot_count = tutti_host_entry_count_slots(entry);
    bool has_count = entry.slot_count != TUTTI_UNSPECIFIED, has_limit = entry.max_slot_count != TUTTI_UNSPECIFIED;

    switch (kind) {
    case TUTTI_SRUN:
        for (int i = 0; i < slot_count; i++) fprintf(out, "%s\n", name);
        return;
    case TUTTI_HYDRA:
        if (!slot_count) return;
        fputs(name, out);
        if (has_count || has_limit) fprintf(out, ":%d", slot_count);
        break;
    case TUTTI_OPEN_MPI:
        fputs(name, out);
        if (has_count) fprintf(out, " slots=%d", entry.slot_count);
        if (has_limit) fprintf(out, " max_slots=%d", MAX(entry.max_slot_count, slot_count));
        break;
    }
    fprintf(out, "%s\n", options ? options : "");
}

FILE *tutti_hostfile_create(tutti_argument_list *options, const char *option)
{
    const char *path;
    FILE *file = tutti_memory_file_create("./tutti.hosts", &path);
    tutti_argument_list_append(options, (char *[]){(char *)option, (char *)path, nullptr});
    return file;
}
