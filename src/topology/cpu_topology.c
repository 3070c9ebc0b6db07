/* Reading sockets, NUMA nodes and last-level caches from sysfs. */
#include "topology/cpu_topology.h"

#include "util/base.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr int MAX_CPU_COUNT = 1 << 20;
constexpr int MAX_CACHE_LEVEL = 3; /* a level 4 is a memory-side cache, which does not group the cores */

static tutti_cpu_list list_cpus(const cpu_set_t *set, size_t set_bytes)
{
    tutti_cpu_list list = {.cpus = tutti_allocate(CPU_COUNT_S(set_bytes, set), sizeof(int))};
    for (size_t cpu = 0; list.cpus && cpu < CHAR_BIT * set_bytes; cpu++)
        if (CPU_ISSET_S(cpu, set_bytes, set)) list.cpus[list.count++] = (int)cpu;
    return list;
}

/* sched_getaffinity() fails with EINVAL if the set is smaller than the kernel's, which may exceed CPU_SETSIZE. */
tutti_cpu_list tutti_cpu_get_affinity(void)
{
    tutti_cpu_list list = {};
    bool is_set_too_small = true;
    for (int capacity = CPU_SETSIZE; is_set_too_small && capacity <= MAX_CPU_COUNT; capacity *= 2) {
        size_t set_bytes = CPU_ALLOC_SIZE(capacity);
        cpu_set_t *set = CPU_ALLOC(capacity);
        if (!set) break;

        bool has_failed = sched_getaffinity(0, set_bytes, set) != 0;
        is_set_too_small = has_failed && errno == EINVAL;
        if (!has_failed) list = list_cpus(set, set_bytes);
        CPU_FREE(set);
    }
    return list;
}

/* Returns the first line of directory/cpuN/subdirectory/name, which the caller frees, or null. */
static char *read_attribute(const char *directory, int cpu, const char *subdirectory, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/cpu%d/%s/%s", directory, cpu, subdirectory, name);
    FILE *file = fopen(path, "re");
    if (!file) return nullptr;

    char *line = nullptr;
    size_t capacity = 0;
    bool has_line = getline(&line, &capacity, file) > 0;
    fclose(file);
    if (has_line) return line;

    free(line);
    return nullptr;
}

/* Returns the number that starts such an attribute, or 0. */
static unsigned long read_number(const char *directory, int cpu, const char *subdirectory, const char *name)
{
    char *text = read_attribute(directory, cpu, subdirectory, name);
    unsigned long number = text ? strtoul(text, nullptr, 10) : 0;
    free(text);
    return number;
}

/* `text` is an ascending list such as "0-7,64-71". Returns its first CPU if it contains all of `affinity`, else -1. */
static int match_cpu_list(char *text, tutti_cpu_list affinity)
{
    int matched_count = 0;
    for (char *cursor = text; *cursor >= '0' && *cursor <= '9';) {
        long first = strtol(cursor, &cursor, 10);
        long last = *cursor == '-' ? strtol(cursor + 1, &cursor, 10) : first;
        if (*cursor == ',') cursor++;

        for (; matched_count < affinity.count; matched_count++)
            if (affinity.cpus[matched_count] < first || affinity.cpus[matched_count] > last) break;
    }
    return matched_count == affinity.count ? (int)strtol(text, nullptr, 10) : -1;
}

/* The same for the list in an attribute of the first CPU of `affinity`. */
static int find_enclosing_cpu_set(const char *directory, const char *subdirectory, const char *name,
                                  tutti_cpu_list affinity)
{
    char *text = read_attribute(directory, affinity.cpus[0], subdirectory, name);
    int first_cpu = text ? match_cpu_list(text, affinity) : -1;
    free(text);
    return first_cpu;
}

/* Writes the subdirectory of the last-level cache of `cpu`, such as "cache/index3". Returns false if there is none.
 * An index is not a level: there may be one or two caches on each level, and the last level may be 2. */
static bool find_last_level_cache(const char *directory, int cpu, char subdirectory[NAME_MAX + 1])
{
    unsigned long last_level = 1;
    for (int index = 0;; index++) {
        char candidate[NAME_MAX + 1];
        snprintf(candidate, sizeof candidate, "cache/index%d", index);
        unsigned long level = read_number(directory, cpu, candidate, "level");
        if (level == 0) return last_level > 1;
        if (level <= last_level || level > MAX_CACHE_LEVEL) continue;

        last_level = level;
        memcpy(subdirectory, candidate, sizeof candidate);
    }
}

/* Writes the name of the link from `cpu` to its NUMA node, such as "node1". Returns false if there is none. */
static bool find_numa_node(const char *directory, int cpu, char subdirectory[NAME_MAX + 1])
{
    static const char PREFIX[] = "node";
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/cpu%d", directory, cpu);
    DIR *entries = opendir(path);
    if (!entries) return false;

    const struct dirent *entry = readdir(entries);
    while (entry && strncmp(entry->d_name, PREFIX, strlen(PREFIX)) != 0) entry = readdir(entries);
    bool is_found = entry;
    if (is_found) snprintf(subdirectory, NAME_MAX + 1, "%s", entry->d_name);

    closedir(entries);
    return is_found;
}

tutti_locality tutti_locality_read(const char *directory, tutti_cpu_list affinity)
{
    tutti_locality locality = {.socket = -1, .cache = -1, .ranks_per_cpu = 1, .numa_node = -1};
    if (affinity.count == 0) return locality;

    char subdirectory[NAME_MAX + 1];
    locality.socket = find_enclosing_cpu_set(directory, "topology", "core_siblings_list", affinity);
    if (find_last_level_cache(directory, affinity.cpus[0], subdirectory))
        locality.cache = find_enclosing_cpu_set(directory, subdirectory, "shared_cpu_list", affinity);
    if (find_numa_node(directory, affinity.cpus[0], subdirectory))
        locality.numa_node = find_enclosing_cpu_set(directory, subdirectory, "cpulist", affinity);
    return locality;
}

size_t tutti_cpu_get_cache_bytes(const char *directory)
{
    char subdirectory[NAME_MAX + 1];
    if (!find_last_level_cache(directory, 0, subdirectory)) return 0;
    return read_number(directory, 0, subdirectory, "size") * TUTTI_KIB;
}
