/* Writing to a temporary file that is then renamed to the destination. */
#include "util/atomic_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* Creates the temporary file, with the permissions of `existing` unless that is null. */
static FILE *open_temporary_file(tutti_output *output, const struct stat *existing)
{
    uint64_t suffix;
    if (getrandom(&suffix, sizeof suffix, 0) < 0) return nullptr;

    char *temporary_path;
    if (asprintf(&temporary_path, "%s.%" PRIx64 ".part", output->path, suffix) < 0) return nullptr;
    output->temporary_path = temporary_path;

    FILE *file = fopen(temporary_path, "wxe");
    if (file && existing) fchmod(fileno(file), existing->st_mode & 0777);
    return file;
}

/* Sets the paths of `output` and returns the file to write to, or null with errno set. */
static FILE *open_file(tutti_output *output, const char *path)
{
    struct stat file_status;
    bool exists = stat(path, &file_status) == 0;
    bool is_regular = exists && S_ISREG(file_status.st_mode);

    /* Resolve symbolic links, so that rename() replaces the link's target and not the link. */
    output->path = is_regular ? canonicalize_file_name(path) : strdup(path);
    if (!output->path) return nullptr;

    if (exists && !is_regular) return fopen(path, "we");
    return open_temporary_file(output, exists ? &file_status : nullptr);
}

static void free_paths(tutti_output *output)
{
    free(output->path);
    free(output->temporary_path);
    *output = (tutti_output){};
}

tutti_status tutti_output_open(tutti_output *output, const char *path, tutti_error *error)
{
    *output = (tutti_output){.file = stdout};
    if (!path || !strcmp(path, "-")) return TUTTI_OK;

    output->file = open_file(output, path);
    if (output->file) return TUTTI_OK;

    tutti_error_set(error, "cannot write %s: %s", path, strerror(errno));
    free_paths(output);
    return TUTTI_IO;
}

tutti_status tutti_output_close(tutti_output *output, tutti_status status, tutti_error *error)
{
    if (!output->file) return status;
    bool has_failed = ferror(output->file);

    /* Replace an existing file only after the new contents would survive a crash. */
    bool replaces_file = !status && output->temporary_path && access(output->path, F_OK) == 0;
    if (replaces_file) has_failed |= fflush(output->file) || fsync(fileno(output->file));

    int close_result = output->path ? fclose(output->file) : fflush(output->file);
    has_failed |= close_result != 0;

    if (!status && !has_failed && output->temporary_path) has_failed = rename(output->temporary_path, output->path);
    if (!status && has_failed) {
        const char *name = output->path ? output->path : "the output";
        status = tutti_fail(error, TUTTI_IO, "cannot write %s: %s", name, strerror(errno));
    }

    if (status && output->temporary_path) remove(output->temporary_path);
    free_paths(output);
    return status;
}

tutti_status tutti_output_check_writable(const char *path, char **absolute_path, tutti_error *error)
{
    tutti_output output;
    tutti_status status = tutti_output_open(&output, path, error);
    if (status) return status;
    tutti_output_close(&output, TUTTI_IO, nullptr); /* a failure status discards the temporary file */

    char *directory = *path == '/' ? nullptr : getcwd(nullptr, 0);
    int length = asprintf(absolute_path, "%s%s%s", directory ? directory : "", directory ? "/" : "", path);
    free(directory);
    return length < 0 ? tutti_fail_memory(error) : TUTTI_OK;
}
