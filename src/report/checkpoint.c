/* Writes and reads the checkpoint file. */
#include "report/checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define MAGIC "tutti checkpoint\n"

/* Multiples of the page size, so that ranks on different hosts never write to one page of a network file system. */
constexpr size_t HEADER_BYTES = 64 * 1024;
constexpr size_t SLOT_BYTES = 128 * 1024;
constexpr size_t FIXED_BYTES = offsetof(tutti_report_snapshot, profile.rows);
constexpr int MAX_SLOT_ROWS = (SLOT_BYTES - FIXED_BYTES) / sizeof(tutti_collective_row);
static_assert(SLOT_BYTES <= sizeof(tutti_report_snapshot));

typedef struct {
    char magic[24], version[24];
    uint64_t snapshot_bytes, job_id;
    tutti_job_description job;
    uint64_t checksum; /* of the bytes before it */
} file_header;

static off_t get_slot_offset(int rank)
{
    return (off_t)(HEADER_BYTES + (size_t)rank * SLOT_BYTES);
}

static size_t get_used_bytes(const tutti_report_snapshot *snapshot)
{
    return FIXED_BYTES + snapshot->profile.row_count * sizeof(tutti_collective_row);
}

static uint64_t compute_slot_checksum(const tutti_report_snapshot *snapshot, uint64_t job_id)
{
    constexpr size_t OFFSET = sizeof snapshot->checksum;
    return XXH64((const char *)snapshot + OFFSET, get_used_bytes(snapshot) - OFFSET, job_id);
}

static uint64_t compute_header_checksum(const file_header *header)
{
    return XXH64(header, offsetof(file_header, checksum), 0);
}

static bool write_at(const char *path, const void *data, size_t bytes, off_t offset)
{
    if (!tutti_file_size_is_allowed(offset + bytes)) return false;

    int descriptor = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0) return false;

    bool is_written = pwrite(descriptor, data, bytes, offset) == (ssize_t)bytes;
    return close(descriptor) == 0 && is_written;
}

bool tutti_checkpoint_is_file(const char *path)
{
    struct stat file_status;
    if (stat(path, &file_status) || !S_ISREG(file_status.st_mode)) return false;

    char magic[sizeof MAGIC] = "";
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;

    bool is_checkpoint = read(descriptor, magic, sizeof magic - 1) > 0 && !strcmp(magic, MAGIC);
    close(descriptor);
    return is_checkpoint;
}

bool tutti_checkpoint_create(tutti_checkpoint_file *file, const tutti_job_description *job)
{
    if (getrandom(&file->job_id, sizeof file->job_id, 0) < 0) return false;

    file_header header = {MAGIC, TUTTI_VERSION, sizeof(tutti_report_snapshot), file->job_id, *job, 0};
    header.checksum = compute_header_checksum(&header);

    /* Any other file of that name is the user's. */
    if (tutti_checkpoint_is_file(file->path)) unlink(file->path);
    int descriptor = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0) return false;
    close(descriptor);

    bool is_written = write_at(file->path, &header, sizeof header, 0);
    if (!is_written) unlink(file->path);
    return is_written;
}

void tutti_checkpoint_write(const tutti_checkpoint_file *file, int rank, tutti_report_snapshot *snapshot)
{
    tutti_job_profile_sort(&snapshot->profile);
    snapshot->profile.row_count = MIN(snapshot->profile.row_count, MAX_SLOT_ROWS);
    snapshot->checksum = compute_slot_checksum(snapshot, file->job_id);
    write_at(file->path, snapshot, get_used_bytes(snapshot), get_slot_offset(rank));
}

#define TERMINATE(string) ((string)[sizeof(string) - 1] = 0)

static bool is_valid_count(int count, int max_count)
{
    return count >= 0 && count <= max_count;
}

static void terminate_strings(tutti_report_snapshot *snapshot)
{
    tutti_job_profile *profile = &snapshot->profile;
    TERMINATE(snapshot->totals.host);
    for (int i = 0; i < profile->site_count; i++) TERMINATE(profile->sites[i].call);
    for (int i = 0; i < profile->object_count; i++) TERMINATE(profile->objects[i].path);
    for (int i = 0; i < profile->region_count; i++) TERMINATE(profile->regions[i].name);
    for (int i = 0; i < profile->row_count; i++) {
        TERMINATE(profile->rows[i].function);
        TERMINATE(profile->rows[i].served_by);
    }
}

/* Returns false if the slot is empty or damaged. */
static bool read_slot(int descriptor, const file_header *header, int rank, tutti_report_snapshot *snapshot)
{
    constexpr double MAX_SLICE_SECONDS = 1e6;
    const tutti_job_profile *profile = &snapshot->profile;
    ssize_t bytes = pread(descriptor, snapshot, SLOT_BYTES, get_slot_offset(rank));
    if (bytes < (ssize_t)FIXED_BYTES || !is_valid_count(profile->row_count, MAX_SLOT_ROWS)) return false;
    if ((size_t)bytes < get_used_bytes(snapshot)) return false;
    if (snapshot->checksum != compute_slot_checksum(snapshot, header->job_id)) return false;

    bool is_valid = snapshot->slice_seconds > 0 && snapshot->slice_seconds < MAX_SLICE_SECONDS &&
                    is_valid_count(profile->pair_count, TUTTI_MAX_PROFILE_PAIRS) &&
                    is_valid_count(profile->site_count, TUTTI_MAX_PROFILE_SITES) &&
                    is_valid_count(profile->object_count, TUTTI_MAX_PROFILE_OBJECTS) &&
                    is_valid_count(profile->region_count, TUTTI_MAX_REGIONS);
    if (is_valid) terminate_strings(snapshot);
    return is_valid;
}

/* Slices can be lengthened only before merging, so a first pass finds the longest. */
static void merge_slots(int descriptor, const file_header *header, tutti_report_snapshot *snapshot,
                        tutti_summary *summary)
{
    double slice_seconds = 0;
    for (int rank = 0; rank < header->job.rank_count; rank++)
        if (read_slot(descriptor, header, rank, snapshot)) slice_seconds = MAX(slice_seconds, snapshot->slice_seconds);

    for (int rank = 0; rank < header->job.rank_count; rank++) {
        if (!read_slot(descriptor, header, rank, snapshot)) continue;

        tutti_time_slices_coarsen(snapshot->profile.max_compute_seconds, snapshot->slice_seconds, slice_seconds);
        tutti_job_profile_merge(&summary->profile, &snapshot->profile);
        summary->ranks[rank] = snapshot->totals;
    }
}

static bool read_header(int descriptor, file_header *header)
{
    if (pread(descriptor, header, sizeof *header, 0) != sizeof *header) return false;
    if (header->checksum != compute_header_checksum(header)) return false;

    TERMINATE(header->version);
    TERMINATE(header->job.command);
    return !strcmp(header->version, TUTTI_VERSION) && header->snapshot_bytes == sizeof(tutti_report_snapshot) &&
           header->job.rank_count > 0;
}

static tutti_status read_summary(int descriptor, const char *path, tutti_summary **summary, tutti_error *error)
{
    file_header header;
    if (!read_header(descriptor, &header))
        return tutti_fail(error, TUTTI_INVALID, "%s is damaged, or was written by another version of tutti", path);

    tutti_report_snapshot *snapshot = tutti_allocate(1, sizeof *snapshot);
    *summary = snapshot ? tutti_summary_create(&header.job) : nullptr;
    if (*summary) merge_slots(descriptor, &header, snapshot, *summary);
    free(snapshot);
    if (!*summary) return tutti_fail_memory(error);

    (*summary)->is_partial = true;
    tutti_summary_analyze(*summary);
    if ((*summary)->recorded_rank_count > 0) return TUTTI_OK;
    return tutti_fail(error, TUTTI_INVALID, "%s holds no intact checkpoint of any rank", path);
}

tutti_status tutti_checkpoint_read(const char *path, tutti_summary **summary, tutti_error *error)
{
    *summary = nullptr;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return tutti_fail(error, TUTTI_IO, "cannot read %s: %s", path, strerror(errno));

    tutti_status status = read_summary(descriptor, path, summary, error);
    close(descriptor);
    if (status) {
        tutti_summary_free(*summary);
        *summary = nullptr;
    }
    return status;
}
