/* Where a rank runs inside its host, according to the kernel. */
#pragma once

#include <stddef.h>

#define TUTTI_CPU_DIRECTORY "/sys/devices/system/cpu"

/* A socket, last-level cache or NUMA node is identified by its first CPU, or is -1 if the rank is not bound to one. */
typedef struct {
    int socket, cache;
    int ranks_per_cpu; /* the ranks that share each of this rank's CPUs */
    int numa_node;
} tutti_locality;

typedef struct {
    int *cpus; /* in ascending order */
    int count;
} tutti_cpu_list;

/* Returns the CPUs that the calling thread may run on, or none on failure. The caller frees `cpus`. */
tutti_cpu_list tutti_cpu_get_affinity(void);

/* Returns the socket, cache and NUMA node that contain all of `affinity`, with a `ranks_per_cpu` of 1. `directory` has
 * the structure of TUTTI_CPU_DIRECTORY. */
tutti_locality tutti_locality_read(const char *directory, tutti_cpu_list affinity);

/* Returns the size of CPU 0's last-level cache, or 0 if it is unknown. sysconf() may report a whole socket's. */
size_t tutti_cpu_get_cache_bytes(const char *directory);
