/* Reading text files, splitting them into lines, and quoting for a shell. */
#include "util/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";

tutti_status tutti_text_copy(const char *bytes, size_t count, const char *origin, char **text, tutti_error *error)
{
    if (memchr(bytes, 0, count))
        return tutti_fail(error, TUTTI_INVALID, "%s is not plain text; save it as UTF-8 or ASCII", origin);

    size_t mark_bytes = strlen(BYTE_ORDER_MARK);
    bool has_mark = count >= mark_bytes && !memcmp(bytes, BYTE_ORDER_MARK, mark_bytes);
    size_t offset = has_mark ? mark_bytes : 0;

    *text = strndup(bytes + offset, count - offset);
    return *text ? TUTTI_OK : tutti_fail_memory(error);
}

tutti_status tutti_text_read(const char *path, const char *description, size_t max_bytes, char **text,
                             tutti_error *error)
{
    FILE *file = fopen(path, "re");
    char *bytes = file ? malloc(max_bytes + 1) : nullptr; /* only the pages that fread() fills become resident */
    size_t count = bytes ? fread(bytes, 1, max_bytes + 1, file) : 0;

    tutti_status status;
    if (!bytes || ferror(file))
        status = tutti_fail(error, TUTTI_IO, "cannot read the %s %s: %s", description, path, strerror(errno));
    else if (count > max_bytes)
        status = tutti_fail(error, TUTTI_LIMIT, "%s is larger than the limit of %zu MiB", path, max_bytes / TUTTI_MIB);
    else
        status = tutti_text_copy(bytes, count, path, text, error);

    if (file) fclose(file);
    free(bytes);
    return status;
}

char *tutti_text_next_line(char **cursor)
{
    char *line = *cursor;
    char *end = line + strcspn(line, "\r\n");
    if (!strncmp(end, "\r\n", 2))
        *cursor = end + 2;
    else
        *cursor = *end ? end + 1 : end;

    size_t length = strcspn(line, "#\r\n");
    while (length > 0 && strchr(" \t\f\v", line[length - 1])) length--;
    line[length] = '\0';
    return line;
}

void tutti_text_quote(FILE *out, const char *word)
{
    static const char SAFE_CHARACTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./=:,@%";
    if (*word && strspn(word, SAFE_CHARACTERS) == strlen(word)) {
        fputs(word, out);
        return;
    }

    fputc('\'', out);
    for (const char *character = word; *character; character++) {
        if (*character == '\'')
            fputs("'\\''", out);
        else
            fputc(*character, out);
    }
    fputc('\'', out);
}
