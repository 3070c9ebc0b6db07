/* The cache's files. Each starts with a header: a comment line with a checksum of its key and its text. */
#include "topology/file_cache.h"

#include "util/atomic_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

constexpr int FILES_PER_KIND = 4096;
constexpr int MAX_TEXT_BYTES = 64 << 20;
constexpr int HEADER_BYTES = sizeof "# 0123456789abcdef\n" - 1;

static bool is_absolute(const char *path)
{
    return path && *path == '/';
}

/* Returns false if there is no cache directory. The XDG specification requires that relative paths be ignored. */
static bool format_path(char path[PATH_MAX], const char *kind, uint64_t key)
{
    const char *directory = getenv("XDG_CACHE_HOME");
    const char *subdirectory = "";
    if (!is_absolute(directory)) {
        directory = getenv("HOME");
        subdirectory = "/.cache";
    }
    if (!is_absolute(directory)) return false;

    unsigned file_index = (unsigned)(key % FILES_PER_KIND);
    return snprintf(path, PATH_MAX, "%s%s/tutti/%s-%03x", directory, subdirectory, kind, file_index) < PATH_MAX;
}

static void format_header(char header[HEADER_BYTES + 1], uint64_t key, const char *text)
{
    snprintf(header, HEADER_BYTES + 1, "# %016" PRIx64 "\n", (uint64_t)XXH64(text, strlen(text), key));
}

/* Returns the text after the header, which the caller frees, or null. */
static char *read_file(int descriptor, char header[HEADER_BYTES])
{
    struct stat file_status;
    if (fstat(descriptor, &file_status)) return nullptr;
    ssize_t text_bytes = file_status.st_size - HEADER_BYTES;
    if (text_bytes < 0 || text_bytes > MAX_TEXT_BYTES) return nullptr;

    char *text = tutti_allocate(text_bytes + 1, 1);
    if (!text) return nullptr;
    if (read(descriptor, header, HEADER_BYTES) == HEADER_BYTES && read(descriptor, text, text_bytes) == text_bytes)
        return text;

    free(text);
    return nullptr;
}

char *tutti_file_cache_load(const char *kind, uint64_t key)
{
    char path[PATH_MAX];
    if (!format_path(path, kind, key)) return nullptr;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return nullptr;

    char header[HEADER_BYTES];
    char *text = read_file(descriptor, header);
    close(descriptor);
    if (!text) return nullptr;

    char expected_header[HEADER_BYTES + 1];
    format_header(expected_header, key, text);
    if (memcmp(header, expected_header, HEADER_BYTES) == 0) return text;

    free(text);
    return nullptr;
}

void tutti_file_cache_load_cluster(const char *kind, uint64_t key, tutti_cluster *cluster)
{
    char *text = tutti_file_cache_load(kind, key);
    if (text) tutti_cluster_parse(cluster, text, strlen(text), kind, nullptr);
    free(text);
}

/* Creates the last two directories of `path`, and so never a home directory. */
static void create_directories(char *path)
{
    char *inner_slash = strrchr(path, '/');
    *inner_slash = '\0';
    char *outer_slash = strrchr(path, '/');
    *outer_slash = '\0';
    mkdir(path, 0700);

    *outer_slash = '/';
    mkdir(path, 0700);
    *inner_slash = '/';
}

void tutti_file_cache_save(const char *kind, uint64_t key, const char *text)
{
    char path[PATH_MAX];
    if (!text || !format_path(path, kind, key)) return;
    create_directories(path);

    struct stat file_status;
    if (stat(path, &file_status) == 0 && !S_ISREG(file_status.st_mode)) return; /* opening a FIFO would block */
    tutti_output output;
    if (tutti_output_open(&output, path, nullptr)) return;

    char header[HEADER_BYTES + 1];
    format_header(header, key, text);
    fputs(header, output.file);
    fputs(text, output.file);
    tutti_output_close(&output, TUTTI_OK, nullptr);
}

void tutti_file_cache_save_cluster(const char *kind, uint64_t key, const tutti_cluster *cluster)
{
    char *text = tutti_cluster_format(cluster);
    tutti_file_cache_save(kind, key, text);
    free(text);
}
