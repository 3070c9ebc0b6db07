/* The list of this process's memory files, and their use in commands. */
#include "launch/memory_file.h"

#include "common/command.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

typedef struct memory_file {
    struct memory_file *next;
    const char *name;
    FILE *stream;
    tutti_descriptor_path path;
} memory_file;

static memory_file *files;

FILE *tutti_memory_file_create(const char *name, const char **path)
{
    memory_file *file = tutti_require_memory(malloc(sizeof *file));
    *file = (memory_file){.next = files, .name = name};
    files = file;

    int descriptor = tutti_memory_descriptor_create(&file->path);
    if (descriptor < 0) {
        fprintf(stderr, "tutti: cannot create a file in memory: %s\n", strerror(errno));
        exit(EXIT_FAILURE);
    }

    file->stream = tutti_require_memory(fdopen(descriptor, "w"));
    *path = file->path.text;
    return file->stream;
}

static const memory_file *find_file(const char *path)
{
    const memory_file *file = files;
    while (file && strcmp(file->path.text, path) != 0) file = file->next;
    return file;
}

void tutti_memory_files_retain(const tutti_argument_list *command)
{
    for (size_t i = 0; i < command->count; i++) {
        const memory_file *file = find_file(command->items[i]);
        if (file) fcntl(fileno(file->stream), F_SETFD, 0);
    }
}

static void print_here_document(const memory_file *file, FILE *out)
{
    TUTTI_AUTO_FREE char *text = nullptr;
    if (tutti_text_read(file->path.text, "memory file", TUTTI_MAX_LAUNCHER_FILE_BYTES, &text, nullptr)) return;
    fprintf(out, "cat >%s <<'END OF FILE'\n%sEND OF FILE\n", file->name, text);
}

void tutti_command_print(const tutti_argument_list *command, FILE *out)
{
    for (size_t i = 0; i < command->count; i++) {
        const memory_file *file = find_file(command->items[i]);
        if (file) print_here_document(file, out);
    }

    for (size_t i = 0; i < command->count; i++) {
        const memory_file *file = find_file(command->items[i]);
        if (i) fputc(' ', out);
        tutti_text_quote(out, file ? file->name : command->items[i]);
    }
    fputc('\n', out);
}
