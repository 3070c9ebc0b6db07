/* Merges the profiles of ranks. */
#include "report/job_profile.h"

#include <stdlib.h>
#include <string.h>

const char *const tutti_call_kind_names[TUTTI_CALL_KINDS] = {
    [TUTTI_CALLS_COLLECTIVES] = "collectives", [TUTTI_CALLS_OTHER_COLLECTIVES] = "other collectives",
    [TUTTI_CALLS_MESSAGES] = "point-to-point", [TUTTI_CALLS_STARTING] = "non-blocking calls",
    [TUTTI_CALLS_WAITING] = "waiting",         [TUTTI_CALLS_ONE_SIDED] = "one-sided",
    [TUTTI_CALLS_FILES] = "file I/O",          [TUTTI_CALLS_COMMUNICATORS] = "communicators",
};

double tutti_time_slice_get_seconds(double run_seconds)
{
    constexpr double MIN_SLICE_SECONDS = 0x1p-14;
    double slice_seconds = MIN_SLICE_SECONDS;
    while (slice_seconds * TUTTI_TIME_SLICE_COUNT < run_seconds) slice_seconds *= 2;
    return slice_seconds;
}

void tutti_time_slices_coarsen(float slices[TUTTI_TIME_SLICE_COUNT], double from_seconds, double to_seconds)
{
    constexpr int HALF_COUNT = TUTTI_TIME_SLICE_COUNT / 2;
    while (from_seconds < to_seconds) {
        for (int i = 0; i < HALF_COUNT; i++) slices[i] = slices[2 * i] + slices[2 * i + 1];
        memset(slices + HALF_COUNT, 0, HALF_COUNT * sizeof *slices);
        from_seconds *= 2;
    }
}

/* Breaks ties by rank, so that the result does not depend on the order of merging. */
static bool is_heavier(const tutti_rank_pair *pair, const tutti_rank_pair *other)
{
    if (pair->totals.bytes != other->totals.bytes) return pair->totals.bytes > other->totals.bytes;
    return pair->from != other->from ? pair->from < other->from : pair->to < other->to;
}

void tutti_job_profile_add_pair(tutti_job_profile *profile, const tutti_rank_pair *pair)
{
    if (profile->pair_count < TUTTI_MAX_PROFILE_PAIRS)
        profile->pair_count++;
    else if (!is_heavier(pair, &profile->pairs[profile->pair_count - 1]))
        return;

    int index = profile->pair_count - 1;
    for (; index > 0 && is_heavier(pair, &profile->pairs[index - 1]); index--)
        profile->pairs[index] = profile->pairs[index - 1];
    profile->pairs[index] = *pair;
}

static bool is_same_site(const tutti_site_totals *site, const tutti_site_totals *other)
{
    return site->offset == other->offset && site->object_key == other->object_key && !strcmp(site->call, other->call);
}

void tutti_job_profile_add_site(tutti_job_profile *profile, const tutti_site_totals *site)
{
    tutti_site_totals *sites = profile->sites;
    tutti_site_totals sum = *site;
    int index = 0;
    while (index < profile->site_count && !is_same_site(&sites[index], site)) index++;

    if (index < profile->site_count) {
        if (sites[index].max_rank_seconds > site->max_rank_seconds) sum = sites[index];
        sum.call_count = sites[index].call_count + site->call_count;
        sum.seconds = sites[index].seconds + site->seconds;
    } else if (profile->site_count < TUTTI_MAX_PROFILE_SITES) {
        profile->site_count++;
    } else {
        index--;
        if (sites[index].seconds >= site->seconds) return;
    }

    for (; index > 0 && sites[index - 1].seconds < sum.seconds; index--) sites[index] = sites[index - 1];
    sites[index] = sum;
}

const char *tutti_job_profile_get_object_path(const tutti_job_profile *profile, uint64_t key)
{
    for (int i = 0; i < profile->object_count; i++)
        if (profile->objects[i].key == key) return profile->objects[i].path;
    return "";
}

void tutti_job_profile_add_object(tutti_job_profile *profile, const tutti_object_file *object)
{
    bool is_listed = *tutti_job_profile_get_object_path(profile, object->key);
    if (!is_listed && profile->object_count < TUTTI_MAX_PROFILE_OBJECTS)
        profile->objects[profile->object_count++] = *object;
}

void tutti_job_profile_add_row(tutti_job_profile *profile, const tutti_collective_row *row)
{
    for (tutti_collective_row *sum = profile->rows; sum < profile->rows + profile->row_count; sum++) {
        if (sum->min_bytes != row->min_bytes || strcmp(sum->function, row->function) != 0) continue;
        if (strcmp(sum->served_by, row->served_by) != 0) continue;

        sum->call_count += row->call_count;
        sum->bytes += row->bytes;
        sum->seconds += row->seconds;
        sum->lower_bound_seconds += row->lower_bound_seconds;
        return;
    }
    if (profile->row_count < TUTTI_MAX_PROFILE_ROWS) profile->rows[profile->row_count++] = *row;
}

static void add_region(tutti_job_profile *profile, const tutti_region_totals *region)
{
    for (tutti_region_totals *sum = profile->regions; sum < profile->regions + profile->region_count; sum++) {
        if (strcmp(sum->name, region->name) != 0) continue;

        sum->entry_count += region->entry_count;
        sum->seconds += region->seconds;
        sum->mpi_seconds += region->mpi_seconds;
        return;
    }
    if (profile->region_count < TUTTI_MAX_REGIONS) profile->regions[profile->region_count++] = *region;
}

void tutti_job_profile_merge(tutti_job_profile *profile, const tutti_job_profile *other)
{
    for (int kind = 0; kind < TUTTI_CALL_KINDS; kind++) {
        profile->times[kind].call_count += other->times[kind].call_count;
        profile->times[kind].seconds += other->times[kind].seconds;
    }
    profile->processor_wait_seconds += other->processor_wait_seconds;
    profile->short_call_seconds += other->short_call_seconds;
    profile->model_transfer_seconds += other->model_transfer_seconds;
    profile->model_latency_seconds += other->model_latency_seconds;

    for (int i = 0; i < TUTTI_TIME_SLICE_COUNT; i++)
        profile->max_compute_seconds[i] = MAX(profile->max_compute_seconds[i], other->max_compute_seconds[i]);
    for (int i = 0; i < TUTTI_MESSAGE_CLASS_COUNT; i++) {
        profile->message_classes[i].message_count += other->message_classes[i].message_count;
        profile->message_classes[i].bytes += other->message_classes[i].bytes;
    }

    for (int i = 0; i < other->pair_count; i++) tutti_job_profile_add_pair(profile, &other->pairs[i]);
    for (int i = 0; i < other->site_count; i++) tutti_job_profile_add_site(profile, &other->sites[i]);
    for (int i = 0; i < other->object_count; i++) tutti_job_profile_add_object(profile, &other->objects[i]);
    for (int i = 0; i < other->region_count; i++) add_region(profile, &other->regions[i]);
    for (int i = 0; i < other->row_count; i++) tutti_job_profile_add_row(profile, &other->rows[i]);
}

static int compare_rows(const void *left, const void *right)
{
    const tutti_collective_row *a = left, *b = right;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

static int compare_regions(const void *left, const void *right)
{
    const tutti_region_totals *a = left, *b = right;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

void tutti_job_profile_sort(tutti_job_profile *profile)
{
    qsort(profile->rows, profile->row_count, sizeof *profile->rows, compare_rows);
    qsort(profile->regions, profile->region_count, sizeof *profile->regions, compare_regions);
}
