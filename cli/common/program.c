/* Finding a program, and reading just enough of its ELF file to see whether tutti can reach its MPI. */
#include "common/program.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The shell's exit codes. */
constexpr int EXIT_NOT_EXECUTABLE = 126;
constexpr int EXIT_NOT_FOUND = 127;

/* A memory-mapped program. No offset in it is trusted. */
typedef struct {
    const char *bytes;
    size_t size;
    struct stat file_status;
    const ElfW(Ehdr) * header; /* null unless it is an ELF file of this machine's class */
} elf_file;

typedef struct {
    const void *entries;
    size_t count;
    size_t names_offset; /* of its string table in the file */
} elf_section;

/* Returns the address of `count` items at `offset`, or null if they do not lie within `file`. */
static const void *get_array(const elf_file *file, size_t offset, size_t count, size_t item_bytes)
{
    bool is_in_bounds = file->bytes && offset <= file->size && count <= (file->size - offset) / item_bytes;
    return is_in_bounds ? file->bytes + offset : nullptr;
}

/* Returns the section of `type`, or an empty one if it is missing or damaged. A file has at most one section of each
 * dynamic type. */
static elf_section find_section(const elf_file *file, unsigned type, size_t entry_bytes)
{
    size_t section_count = file->header->e_shnum;
    const ElfW(Shdr) *sections = get_array(file, file->header->e_shoff, section_count, sizeof *sections);

    for (size_t i = 0; sections && i < section_count; i++) {
        size_t count = sections[i].sh_size / entry_bytes;
        const void *entries = get_array(file, sections[i].sh_offset, count, entry_bytes);
        if (sections[i].sh_type == type && sections[i].sh_link < section_count && entries)
            return (elf_section){entries, count, sections[sections[i].sh_link].sh_offset};
    }
    return (elf_section){};
}

/* Returns whether `file` imports a symbol that starts with `prefix`, in any case and also as a PMPI name. */
static bool has_import(const elf_file *file, const char *prefix)
{
    elf_section section = find_section(file, SHT_DYNSYM, sizeof(ElfW(Sym)));
    const ElfW(Sym) *symbols = section.entries;

    for (size_t i = 0; i < section.count; i++) {
        const char *name = get_array(file, section.names_offset + symbols[i].st_name, 1, strlen(prefix) + 1);
        if (!name || symbols[i].st_shndx != SHN_UNDEF) continue;

        if (*name == 'P') name++;
        if (!strncasecmp(name, prefix, strlen(prefix))) return true;
    }
    return false;
}

static bool has_export(const elf_file *file, const char *symbol)
{
    elf_section section = find_section(file, SHT_DYNSYM, sizeof(ElfW(Sym)));
    const ElfW(Sym) *symbols = section.entries;

    size_t name_bytes = strlen(symbol) + 1;
    for (size_t i = 0; i < section.count; i++) {
        const char *name = get_array(file, section.names_offset + symbols[i].st_name, 1, name_bytes);
        if (name && symbols[i].st_shndx != SHN_UNDEF && !memcmp(name, symbol, name_bytes)) return true;
    }
    return false;
}

/* Each MPI family's error messages name its internal initialisation function, so even a stripped file has that text. */
static bool has_static_mpi(const elf_file *file)
{
    static const char *const names[] = {"MPII_Init_thread", "MPIR_Init_thread", "ompi_mpi_init"};
    for (int i = 0; i < TUTTI_COUNT(names); i++)
        if (memmem(file->bytes, file->size, names[i], strlen(names[i]))) return true;
    return false;
}

/* Returns the path of the dynamic loader, or null. */
static const char *find_interpreter(const elf_file *file)
{
    const ElfW(Phdr) *segments = get_array(file, file->header->e_phoff, file->header->e_phnum, sizeof *segments);
    for (int i = 0; segments && i < file->header->e_phnum; i++) {
        if (segments[i].p_type != PT_INTERP) continue;

        const char *path = get_array(file, segments[i].p_offset, segments[i].p_filesz, 1);
        return path && memchr(path, 0, segments[i].p_filesz) ? path : nullptr;
    }
    return nullptr;
}

/* Returns null if `file` shows no reason. */
static const char *find_inactivity_cause(const elf_file *file)
{
    if (!find_interpreter(file)) return "is statically linked, so tutti was never loaded into it";

    const struct stat *file_status = &file->file_status;
    bool changes_user = (file_status->st_mode & S_ISUID) && file_status->st_uid != getuid();
    bool changes_group = (file_status->st_mode & S_ISGID) && file_status->st_gid != getgid();
    if (changes_user || changes_group) return "runs as another user or group, so tutti was never loaded into it";

    if (has_import(file, "mpi_init")) return "ended without calling MPI_Init";
    if (has_import(file, "mpi_session_init")) return "uses MPI Sessions alone, which tutti leaves to the native MPI";
    return nullptr;
}

static int get_exec_errno(const char *path)
{
    struct stat file_status;
    if (access(path, X_OK) || stat(path, &file_status)) return errno;
    return S_ISDIR(file_status.st_mode) ? EISDIR : 0;
}

static char *search_path(const char *name)
{
    if (strchr(name, '/')) return strdup(name);

    const char *directory = getenv("PATH");
    if (!directory) directory = "/bin:/usr/bin";
    for (;;) {
        char path[PATH_MAX];
        const char *end = strchrnul(directory, ':');
        int length = (int)(end - directory);
        snprintf(path, sizeof path, "%.*s/%s", MAX(length, 1), length ? directory : ".", name);
        if (!get_exec_errno(path)) return strdup(path);
        if (!*end) return nullptr;
        directory = end + 1;
    }
}

char *tutti_program_find(const char *name)
{
    char *path = search_path(name);
    if (!path && !access(name, F_OK) && asprintf(&path, "./%s", name) < 0) return nullptr;
    return path;
}

/* Frees `path`, which may be null. */
static int consume_path(char *path)
{
    int exec_errno = path ? get_exec_errno(path) : ENOENT;
    free(path);
    return exec_errno;
}

int tutti_program_get_errno(const char *name)
{
    return consume_path(tutti_program_find(name));
}

bool tutti_program_is_on_path(const char *name)
{
    return !consume_path(search_path(name));
}

/* Returns false if the program cannot be mapped. Otherwise the caller unmaps `file->bytes`. */
static bool map_program(const char *name, elf_file *file)
{
    char *path = tutti_program_find(name);
    int descriptor = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    free(path);
    if (descriptor < 0) return false;

    *file = (elf_file){.bytes = MAP_FAILED};
    if (fstat(descriptor, &file->file_status) == 0) {
        file->size = file->file_status.st_size;
        file->bytes = mmap(nullptr, file->size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    }
    close(descriptor);
    if (file->bytes == MAP_FAILED) return false;

    const ElfW(Ehdr) *header = get_array(file, 0, 1, sizeof *header);
    if (header && !memcmp(header->e_ident, ELFMAG, SELFMAG) && header->e_ehsize == sizeof *header)
        file->header = header;
    return true;
}

tutti_program_traits tutti_program_inspect(const char *name)
{
    tutti_program_traits traits = {};
    elf_file file;
    if (!map_program(name, &file)) return traits;

    if (file.header) {
        traits.has_static_mpi = !has_import(&file, "mpi_init") && has_static_mpi(&file); /* reads the whole file */
        traits.inactivity_cause = find_inactivity_cause(&file);
    }
    munmap((void *)file.bytes, file.size);
    return traits;
}

char *tutti_program_get_interpreter(const char *name)
{
    elf_file file;
    if (!map_program(name, &file)) return nullptr;

    const char *path = file.header ? find_interpreter(&file) : nullptr;
    char *copy = path ? strdup(path) : nullptr;
    munmap((void *)file.bytes, file.size);
    return copy;
}

bool tutti_library_has_export(const char *path, const char *symbol)
{
    elf_file file;
    if (!map_program(path, &file)) return false;

    bool is_found = file.header && has_export(&file, symbol);
    munmap((void *)file.bytes, file.size);
    return is_found;
}

static const char *get_exec_remedy(const char *name, int exec_errno)
{
    if (exec_errno != ENOENT) return "it must be an executable file";
    if (strchr(name, '/')) return "it must be at that path on every host";
    return "give its path, such as ./app, or add its directory to PATH";
}

int tutti_program_report_exec_failure(const char *name, int exec_errno)
{
    fprintf(stderr, "tutti: cannot run '%s': %s; %s\n", name, strerror(exec_errno), get_exec_remedy(name, exec_errno));
    return exec_errno == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}
