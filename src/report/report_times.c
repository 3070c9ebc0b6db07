/* Counts this rank's calls and messages for the report. */
#include "report/report_times.h"

#include "util/hash_table.h"

#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

bool tutti_timing_loaded;

constexpr size_t MAX_SITES = 1 << 14; /* bounds the memory if a program generates code */
constexpr int DURATION_CLASS_COUNT = 65;

typedef struct {
    tutti_hash_entry entry;
    const void *return_address;
    const char *name;
    tutti_call_time time;
} site_counters;

static struct {
    tutti_call_time times[TUTTI_CALL_KINDS];
    tutti_hash_table sites;

    /* The time in communication, in each slice of the run. The slices double in length whenever they are used up. */
    float slices[TUTTI_TIME_SLICE_COUNT];
    double slice_seconds;

    /* The time in communication, by the length of the call; see get_duration_class. */
    double seconds_by_duration[DURATION_CLASS_COUNT];
    double min_slices_per_second;

    tutti_message_totals message_classes[TUTTI_MESSAGE_CLASS_COUNT];
    tutti_message_totals *sent; /* by destination */
    int rank_count;
} counters;

static pthread_mutex_t counters_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_running;
static double start_time, stop_time;

bool tutti_times_create(int rank_count)
{
    memset(&counters, 0, sizeof counters);
    counters.slice_seconds = tutti_time_slice_get_seconds(0);
    counters.min_slices_per_second = 1 / counters.slice_seconds;
    counters.rank_count = rank_count;
    counters.sent = tutti_allocate(rank_count, sizeof *counters.sent);
    return counters.sent;
}

static void free_site(tutti_hash_entry *entry)
{
    free(TUTTI_CONTAINER_OF(entry, site_counters, entry));
}

void tutti_times_free(void)
{
    tutti_times_stop();
    tutti_hash_table_clear(&counters.sites, free_site);
    free(counters.sent);
    counters.sent = nullptr;
}

bool tutti_times_has_wrappers(void)
{
    return tutti_timing_loaded;
}

void tutti_times_start(void)
{
    start_time = tutti_now();
    is_running = true;
}

bool tutti_times_is_running(void)
{
    return atomic_load_explicit(&is_running, memory_order_acquire);
}

double tutti_times_stop(void)
{
    pthread_mutex_lock(&counters_lock);
    if (is_running) stop_time = tutti_now();
    is_running = false;
    pthread_mutex_unlock(&counters_lock);
    return stop_time - start_time;
}

double tutti_times_get_run_seconds(void)
{
    return (tutti_times_is_running() ? tutti_now() : stop_time) - start_time;
}

double tutti_times_get_mpi_seconds(void)
{
    double seconds = 0;
    pthread_mutex_lock(&counters_lock);
    for (int kind = 0; kind < TUTTI_CALL_KINDS; kind++) seconds += counters.times[kind].seconds;
    pthread_mutex_unlock(&counters_lock);
    return seconds;
}

/* Class c holds the durations below 2^c shortest slices that no lower class holds. */
static int get_duration_class(double seconds)
{
    uint64_t slice_count = (uint64_t)(seconds * counters.min_slices_per_second);
    return slice_count ? 64 - __builtin_clzll(slice_count) : 0;
}

/* `begin` and `end` are seconds since the start of the run. */
static void add_to_slices(double begin, double end)
{
    while (end >= counters.slice_seconds * TUTTI_TIME_SLICE_COUNT) {
        tutti_time_slices_coarsen(counters.slices, counters.slice_seconds, 2 * counters.slice_seconds);
        counters.slice_seconds *= 2;
    }

    for (int index = (int)(begin / counters.slice_seconds); begin < end; index++) {
        double slice_end = MIN((index + 1) * counters.slice_seconds, end);
        counters.slices[index] += (float)(slice_end - begin);
        begin = slice_end;
    }
}

/* Returns null if the site cannot be added. One address may call several functions, through a pointer. */
static site_counters *find_or_add_site(const tutti_timed_call *call)
{
    uint64_t key = tutti_hash_fibonacci((uintptr_t)call->name) ^ (uintptr_t)call->return_address;
    tutti_hash_entry *entry = tutti_hash_table_find(&counters.sites, key);
    if (entry) return TUTTI_CONTAINER_OF(entry, site_counters, entry);

    site_counters *site = counters.sites.count < MAX_SITES ? malloc(sizeof *site) : nullptr;
    if (!site) return nullptr;

    *site = (site_counters){.entry.key = key, .return_address = call->return_address, .name = call->name};
    tutti_hash_table_insert(&counters.sites, &site->entry);
    return site;
}

static void add_time(tutti_call_time *time, double seconds)
{
    time->call_count++;
    time->seconds += seconds;
}

void tutti_times_add_call(const tutti_timed_call *call)
{
    double seconds = call->end_time - call->start_time;
    pthread_mutex_lock(&counters_lock);
    if (tutti_times_is_running() && call->start_time >= start_time && seconds >= 0) {
        site_counters *site = find_or_add_site(call);
        if (site) add_time(&site->time, seconds);
        add_time(&counters.times[call->kind], seconds);

        if (call->kind != TUTTI_CALLS_FILES) {
            counters.seconds_by_duration[get_duration_class(seconds)] += seconds;
            add_to_slices(call->start_time - start_time, call->end_time - start_time);
        }
    }
    pthread_mutex_unlock(&counters_lock);
}

static void add_message(tutti_message_totals *totals, double bytes)
{
    totals->message_count++;
    totals->bytes += bytes;
}

void tutti_times_add_message(int destination, uint64_t bytes, bool is_point_to_point)
{
    if (!tutti_times_is_running()) return;

    int message_class = 0;
    while (message_class < TUTTI_MESSAGE_CLASS_COUNT - 1 &&
           (double)bytes > tutti_message_class_get_limit(message_class))
        message_class++;

    pthread_mutex_lock(&counters_lock);
    if (tutti_times_is_running()) {
        add_message(&counters.sent[destination], (double)bytes);
        if (is_point_to_point) add_message(&counters.message_classes[message_class], (double)bytes);
    }
    pthread_mutex_unlock(&counters_lock);
}

static bool contains_address(const struct dl_phdr_info *object, uintptr_t address)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return true;
    }
    return false;
}

/* The program itself has an empty name. */
static tutti_object_file describe_object(const char *name)
{
    tutti_object_file file = {};
    if (*name)
        snprintf(file.path, sizeof file.path, "%s", name);
    else if (readlink("/proc/self/exe", file.path, sizeof file.path - 1) < 0)
        return file;

    file.key = XXH64(file.path, strlen(file.path), 0);
    return file;
}

/* A callback of dl_iterate_phdr. Turns the addresses in `object` into offsets, which are equal on all ranks. */
static int locate_sites(struct dl_phdr_info *object, size_t, void *argument)
{
    tutti_job_profile *profile = argument;
    tutti_object_file file = {};
    for (tutti_site_totals *site = profile->sites; site < profile->sites + profile->site_count; site++) {
        if (site->object_key || !contains_address(object, site->offset)) continue;

        if (!file.key) file = describe_object(object->dlpi_name);
        site->object_key = file.key;
        site->offset -= object->dlpi_addr;
    }

    if (file.key) tutti_job_profile_add_object(profile, &file);
    return 0;
}

static void read_sites(int rank, tutti_job_profile *profile)
{
    for (tutti_hash_entry *entry = tutti_hash_table_get_next(&counters.sites, nullptr); entry;
         entry = tutti_hash_table_get_next(&counters.sites, entry)) {
        const site_counters *site = TUTTI_CONTAINER_OF(entry, site_counters, entry);
        tutti_site_totals totals = {.offset = (uintptr_t)site->return_address,
                                    .call_count = site->time.call_count,
                                    .seconds = site->time.seconds,
                                    .max_rank_seconds = site->time.seconds,
                                    .max_rank = rank};
        snprintf(totals.call, sizeof totals.call, "%s", site->name);
        tutti_job_profile_add_site(profile, &totals);
    }
}

static void read_slices(double run_seconds, double slice_seconds, tutti_job_profile *profile)
{
    float *slices = profile->max_compute_seconds;
    memcpy(slices, counters.slices, sizeof counters.slices);
    tutti_time_slices_coarsen(slices, counters.slice_seconds, slice_seconds);
    for (int i = 0; i < TUTTI_TIME_SLICE_COUNT; i++) {
        double seconds_in_run = MIN(run_seconds - i * slice_seconds, slice_seconds);
        slices[i] = (float)MAX(seconds_in_run - slices[i], 0);
    }

    for (int i = 0; i < get_duration_class(slice_seconds); i++)
        profile->short_call_seconds += counters.seconds_by_duration[i];
}

double tutti_times_read(int rank, double run_seconds, double slice_seconds, tutti_job_profile *profile,
                        tutti_message_totals *sent)
{
    pthread_mutex_lock(&counters_lock);
    slice_seconds = MAX(slice_seconds, counters.slice_seconds);
    memcpy(profile->times, counters.times, sizeof counters.times);
    memcpy(profile->message_classes, counters.message_classes, sizeof counters.message_classes);
    memcpy(sent, counters.sent, counters.rank_count * sizeof *sent);
    read_slices(run_seconds, slice_seconds, profile);
    read_sites(rank, profile);
    pthread_mutex_unlock(&counters_lock);

    dl_iterate_phdr(locate_sites, profile); /* takes the loader's lock, which a caller of MPI may hold */
    return slice_seconds;
}
