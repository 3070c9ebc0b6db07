/* Describing the machine, the MPI library and the layout as JSON. */
#include "mpi/bench_system.h"

#include "comm/context.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

/* Returns the first value of `key` in /proc/cpuinfo as a JSON string, or null if there is none. */
static json_t *read_cpu_field(const char *key)
{
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file) return nullptr;

    json_t *value = nullptr;
    char *line = nullptr;
    size_t capacity = 0;
    while (!value && getline(&line, &capacity, file) > 0) {
        const char *separator = strstr(line, ": ");
        if (!separator || strncmp(line, key, strlen(key)) != 0) continue;

        const char *text = separator + strlen(": ");
        value = json_stringn(text, strcspn(text, "\n"));
    }

    free(line);
    fclose(file);
    return value;
}

json_t *tutti_bench_describe_machine(void)
{
    struct utsname system = {};
    uname(&system);

    json_t *processor = read_cpu_field("model name");
    if (!processor) processor = read_cpu_field("CPU part"); /* Arm reports a part number and no name */
    json_int_t memory_bytes = (json_int_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);

    /* clang-format off */
    return json_pack("{ss so? so? si sI}",
                     "architecture", system.machine,
                     "kernel", json_string(system.release),
                     "processor", processor,
                     "cpus", (int)sysconf(_SC_NPROCESSORS_ONLN),
                     "memory_bytes", memory_bytes);
    /* clang-format on */
}

json_t *tutti_bench_describe_mpi(void)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, version, subversion;
    PMPI_Get_library_version(text, &length);
    PMPI_Get_version(&version, &subversion);

    /* The text after the name and version may hold the paths and the host of the library's build. */
    json_t *library = json_stringn(text, strcspn(text, ",\n"));
    return json_pack("{so? so}", "library", library, "standard", json_sprintf("%d.%d", version, subversion));
}

/* A parameter that sets no limit is infinite. json_real() returns null for it, which "o?" writes as JSON's null. */
static json_t *describe_node(const tutti_layout *layout, int index)
{
    const tutti_node *node = &layout->node[index];
    int rank_count = tutti_layout_count_ranks(layout, index);
    if (node->parent < 0) return json_pack("{si sn}", "ranks", rank_count, "parent");

    /* clang-format off */
    return json_pack("{si si so? so? so?}",
                     "ranks", rank_count,
                     "parent", node->parent,
                     "bytes_per_second", json_real(node->link.rate),
                     "flow_bytes_per_second", json_real(node->link.flow_rate),
                     "latency_seconds", json_real(node->link.latency));
    /* clang-format on */
}

json_t *tutti_bench_describe_layout(const tutti_layout *layout)
{
    bool has_failed = false;
    json_t *nodes = json_array();
    for (int node = 0; node < layout->node_count; node++)
        has_failed |= json_array_append_new(nodes, describe_node(layout, node)) != 0;

    json_t *host_of_rank = json_array();
    for (int rank = 0; rank < layout->rank_count; rank++)
        has_failed |= json_array_append_new(host_of_rank, json_integer(layout->host_of[rank])) != 0;

    /* clang-format off */
    json_t *object = json_pack("{sb si so so}",
                               "measured", tutti_context_get()->is_measured,
                               "ranks_per_cpu", layout->ranks_per_cpu,
                               "host_of_rank", host_of_rank,
                               "nodes", nodes);
    /* clang-format on */
    if (!has_failed) return object;

    json_decref(object);
    return nullptr;
}
