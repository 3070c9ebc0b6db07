/* Times the regions that a program marks with MPI_Pcontrol. */
#include "report/regions.h"

#include "report/report_times.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

constexpr int MIN_NUMBERED_LEVEL = 3;
static const char PROFILING_ON[] = "profiling on";

typedef struct {
    tutti_region_totals totals;
    double entry_run_seconds, entry_mpi_seconds;
    bool is_open;

    /* MPI_Pcontrol(1) needs no name, so what was read as one may be left over in a register. A region is therefore
     * reported only if it is numbered, or once the program has left it. */
    bool is_confirmed;
} region_state;

static region_state regions[TUTTI_MAX_REGIONS];
static int region_count;
static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;

/* Copies the start of the string at `address`. Returns false unless that is readable text. */
static bool read_name(const void *address, char name[TUTTI_REGION_NAME_BYTES])
{
    /* The system call fails where a load would crash, but reads each part whole or not at all. */
    constexpr size_t MIN_PAGE_BYTES = 4096;
    constexpr size_t MAX_BYTES = TUTTI_REGION_NAME_BYTES - 1;
    size_t first_bytes = MIN(MAX_BYTES, MIN_PAGE_BYTES - (uintptr_t)address % MIN_PAGE_BYTES);
    void *second_part = (void *)((uintptr_t)address + first_bytes); // NOLINT(performance-no-int-to-ptr)
    struct iovec parts[] = {{(void *)address, first_bytes}, {second_part, MAX_BYTES - first_bytes}};

    memset(name, 0, TUTTI_REGION_NAME_BYTES);
    int program_errno = errno;
    ssize_t bytes = process_vm_readv(getpid(), &(struct iovec){name, MAX_BYTES}, 1, parts, TUTTI_COUNT(parts), 0);
    errno = program_errno;

    for (const char *cursor = name; *cursor; cursor++)
        if ((unsigned char)*cursor < ' ') return false;
    return bytes > 0 && *name;
}

/* When the table is full, a new region replaces an unconfirmed one. Returns null if there is none. */
static region_state *find_or_add_region(const char *name)
{
    region_state *region = nullptr;
    for (int i = 0; i < region_count; i++) {
        if (!strcmp(regions[i].totals.name, name)) return &regions[i];
        if (!regions[i].is_confirmed) region = &regions[i];
    }

    if (region_count < TUTTI_MAX_REGIONS) region = &regions[region_count++];
    if (!region) return nullptr;

    *region = (region_state){};
    snprintf(region->totals.name, sizeof region->totals.name, "%s", name);
    return region;
}

static tutti_region_totals get_totals(const region_state *region)
{
    tutti_region_totals totals = region->totals;
    if (region->is_open) {
        totals.seconds += tutti_times_get_run_seconds() - region->entry_run_seconds;
        totals.mpi_seconds += tutti_times_get_mpi_seconds() - region->entry_mpi_seconds;
    }
    return totals;
}

static void enter_region(const char *name, bool is_confirmed)
{
    region_state *region = find_or_add_region(name);
    if (!region || region->is_open) return;

    region->is_open = true;
    region->is_confirmed |= is_confirmed;
    region->totals.entry_count++;
    region->entry_run_seconds = tutti_times_get_run_seconds();
    region->entry_mpi_seconds = tutti_times_get_mpi_seconds();
}

static void leave_region(const char *name)
{
    region_state *region = find_or_add_region(name);
    if (!region) return;

    region->totals = get_totals(region);
    region->is_open = false;
    region->is_confirmed = true;
}

void tutti_regions_control(int level, const void *argument)
{
    char name[TUTTI_REGION_NAME_BYTES];
    bool is_numbered = llabs(level) >= MIN_NUMBERED_LEVEL;
    bool has_name = is_numbered || (llabs(level) == 1 && read_name(argument, name));
    if (is_numbered) snprintf(name, sizeof name, "level %lld", llabs(level));

    pthread_mutex_lock(&regions_lock);
    if (level == 1) enter_region(PROFILING_ON, false);
    if (level == 0) leave_region(PROFILING_ON);
    if (has_name && level > 0) enter_region(name, is_numbered);
    if (has_name && level < 0) leave_region(name);
    pthread_mutex_unlock(&regions_lock);
}

void tutti_regions_read(tutti_job_profile *profile)
{
    pthread_mutex_lock(&regions_lock);
    for (const region_state *region = regions; region < regions + region_count; region++)
        if (region->is_confirmed && region->totals.entry_count > 0)
            profile->regions[profile->region_count++] = get_totals(region);
    pthread_mutex_unlock(&regions_lock);
}
