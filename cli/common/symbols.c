/* Running addr2line, and reading a process's memory map. */
#include "common/symbols.h"

#include "util/base.h"

#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr int MAX_BATCH_SITES = 256;
constexpr unsigned TIMEOUT_SECONDS = 20; /* for one batch */

/* The sites that one run of addr2line resolves. All are in the same module. */
typedef struct {
    tutti_call_site *sites[MAX_BATCH_SITES];
    int count;
} site_batch;

/* Runs in a child process. The alarm survives exec, and ends addr2line at the timeout. */
[[noreturn]] static void execute_addr2line(const site_batch *batch, int output)
{
    char addresses[MAX_BATCH_SITES][20];
    char *arguments[MAX_BATCH_SITES + 4] = {"addr2line", "-Cfe", (char *)batch->sites[0]->module};
    for (int i = 0; i < batch->count; i++) {
        /* The return address may already belong to the next line. */
        snprintf(addresses[i], sizeof addresses[i], "%#" PRIx64, batch->sites[i]->address - 1);
        arguments[3 + i] = addresses[i];
    }

    if (output == STDOUT_FILENO)
        fcntl(output, F_SETFD, 0);
    else
        dup2(output, STDOUT_FILENO);
    int null_device = open("/dev/null", O_WRONLY);
    if (null_device >= 0) dup2(null_device, STDERR_FILENO);
    unsetenv("DEBUGINFOD_URLS"); /* which would make addr2line use the network */
    unsetenv("LD_PRELOAD");

    sigset_t no_signals;
    sigemptyset(&no_signals);
    sigprocmask(SIG_SETMASK, &no_signals, nullptr);
    signal(SIGALRM, SIG_DFL);
    alarm(TIMEOUT_SECONDS);
    execvp(arguments[0], arguments);
    _exit(EXIT_FAILURE);
}

/* Copies at most `length` characters of `text`. addr2line prints "??" for what it does not know. */
static void copy_result(char *destination, size_t destination_bytes, const char *text, size_t length)
{
    if (!strncmp(text, "??", 2)) return;

    snprintf(destination, destination_bytes, "%.*s", (int)MIN(length, destination_bytes), text);
    for (char *character = destination; *character; character++)
        if ((unsigned char)*character < ' ' || *character == '\x7f') *character = '?';
}

/* Parses "FILE:LINE", which a discriminator may follow. Of a long path, the end is kept. */
static void parse_location(tutti_call_site *site, const char *location)
{
    const char *colon = strrchr(location, ':');
    if (!colon) return;

    site->line = (int)strtol(colon + 1, nullptr, 10);
    size_t length = MIN((size_t)(colon - location), sizeof site->file - 1);
    if (site->line > 0) copy_result(site->file, sizeof site->file, colon - length, length);
}

/* addr2line prints two lines for each address: the function and the location. */
static void read_results(const site_batch *batch, FILE *input)
{
    char *line = nullptr;
    size_t capacity = 0;
    for (int i = 0; i < batch->count; i++) {
        tutti_call_site *site = batch->sites[i];
        if (getline(&line, &capacity, input) < 0) break;
        copy_result(site->function, sizeof site->function, line, strcspn(line, "\n"));

        if (getline(&line, &capacity, input) < 0) break;
        parse_location(site, line);
    }
    free(line);
}

static void resolve_batch(const site_batch *batch)
{
    int pipe_ends[2];
    if (pipe2(pipe_ends, O_CLOEXEC)) return;

    pid_t child = fork();
    if (!child) execute_addr2line(batch, pipe_ends[1]);
    close(pipe_ends[1]);

    FILE *input = fdopen(pipe_ends[0], "r");
    if (input) {
        read_results(batch, input);
        fclose(input);
    } else {
        close(pipe_ends[0]);
    }
    if (child > 0) waitpid(child, nullptr, 0);
}

void tutti_symbols_resolve(tutti_call_site *sites, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sites[i] = (tutti_call_site){.module = sites[i].module, .address = sites[i].address};

    bool *is_batched = calloc(count + 1, sizeof *is_batched);
    for (size_t first = 0; is_batched && first < count; first++) {
        if (is_batched[first] || !sites[first].module) continue;

        site_batch batch = {};
        for (size_t i = first; i < count && batch.count < MAX_BATCH_SITES; i++) {
            if (is_batched[i] || !sites[i].module || strcmp(sites[i].module, sites[first].module) != 0) continue;
            is_batched[i] = true;
            batch.sites[batch.count++] = &sites[i];
        }
        resolve_batch(&batch);
    }
    free(is_batched);
}

void tutti_call_site_format(const tutti_call_site *site, char *text, size_t text_bytes)
{
    const char *module = site->module ? basename(site->module) : nullptr;
    if (*site->file && *site->function)
        snprintf(text, text_bytes, "%s at %s:%d", site->function, basename(site->file), site->line);
    else if (*site->file)
        snprintf(text, text_bytes, "%s:%d", basename(site->file), site->line);
    else if (module && *site->function)
        snprintf(text, text_bytes, "%s in %s", site->function, module);
    else if (module)
        snprintf(text, text_bytes, "%s+%#" PRIx64, module, site->address);
    else
        snprintf(text, text_bytes, "an unknown call site");
}

/* Finds the address at which the ELF file `path` loads the byte at `file_offset`, if it has no load bias. */
static bool convert_file_offset(const char *path, uint64_t file_offset, uint64_t *address)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;

    ElfW(Ehdr) header;
    bool is_elf = pread(descriptor, &header, sizeof header, 0) == sizeof header;
    is_elf = is_elf && !memcmp(header.e_ident, ELFMAG, SELFMAG);

    bool is_found = false;
    for (int i = 0; is_elf && !is_found && i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        off_t position = (off_t)(header.e_phoff + (uint64_t)i * header.e_phentsize);
        if (pread(descriptor, &segment, sizeof segment, position) != sizeof segment) break;

        is_found = segment.p_type == PT_LOAD && file_offset - segment.p_offset < segment.p_filesz;
        if (is_found) *address = segment.p_vaddr + file_offset - segment.p_offset;
    }
    close(descriptor);
    return is_found;
}

/* Parses a line of /proc/PID/maps, which is "START-END PERMISSIONS OFFSET DEVICE INODE PATH". Returns the path if the
 * line maps a file at `address`, and otherwise null. */
static char *parse_mapping(char *line, uint64_t address, uint64_t *file_offset)
{
    char *cursor;
    uint64_t start = strtoull(line, &cursor, 16);
    uint64_t end = strtoull(cursor + 1, &cursor, 16);
    char *path = strchr(cursor, '/');
    if (address < start || address >= end || !path) return nullptr;

    *file_offset = strtoull(strchrnul(cursor + 1, ' '), nullptr, 16) + address - start;
    return strsep(&path, "\n");
}

bool tutti_symbols_locate(pid_t pid, uint64_t return_address, char *module, size_t module_bytes, uint64_t *address)
{
    char maps_path[64];
    snprintf(maps_path, sizeof maps_path, "/proc/%d/maps", pid);
    FILE *maps = fopen(maps_path, "re");
    if (!maps) return false;

    char *line = nullptr, *path = nullptr;
    size_t capacity = 0;
    uint64_t file_offset = 0;
    while (!path && getline(&line, &capacity, maps) > 0) path = parse_mapping(line, return_address, &file_offset);

    bool is_found = path && strlen(path) < module_bytes && convert_file_offset(path, file_offset, address);
    if (is_found) snprintf(module, module_bytes, "%s", path);
    free(line);
    fclose(maps);
    return is_found;
}
