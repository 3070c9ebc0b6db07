/* Writes the report as text, as JSON, or as a page. The page is a script that draws the JSON embedded in it. */
#include "report/report_summary.h"

#include "util/atomic_file.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

// clang-format off
static const unsigned char page_head[] = {
#embed "page/head.html"
};
static const unsigned char page_script[] = {
#embed "page/draw.js"
};
// clang-format on

static const char ESCAPED_BRACKET[] = "\\u003c";

bool tutti_report_path_is_page(const char *path)
{
    const char *extension = strrchr(path, '.');
    return extension && (!strcasecmp(extension, ".html") || !strcasecmp(extension, ".htm"));
}

void tutti_report_page_print(const char *json, FILE *out)
{
    fwrite(page_head, 1, sizeof page_head, out);

    /* In JSON, '<' occurs only inside strings. Escaped, it cannot end the element or start a comment. */
    fputs("<script id=\"report\" type=\"application/json\">", out);
    for (const char *cursor = json; *cursor; cursor++) {
        if (*cursor == '<')
            fputs(ESCAPED_BRACKET, out);
        else
            fputc(*cursor, out);
    }

    fputs("</script>\n<script>\n", out);
    fwrite(page_script, 1, sizeof page_script, out);
    fputs("</script>\n", out);
}

/* Returns the report as JSON, for free(), or null if memory runs out. */
static char *create_json(const tutti_summary *summary)
{
    char *json = nullptr;
    size_t bytes;
    FILE *stream = open_memstream(&json, &bytes);
    if (!stream) return nullptr;

    tutti_summary_print_json(summary, stream);
    bool has_failed = ferror(stream);
    if (fclose(stream) == 0 && !has_failed) return json;

    free(json);
    return nullptr;
}

static size_t get_max_page_bytes(const char *json)
{
    constexpr size_t MAX_MARKUP_BYTES = 128;
    size_t bytes = sizeof page_head + sizeof page_script + MAX_MARKUP_BYTES;
    for (const char *cursor = json; *cursor; cursor++) bytes += *cursor == '<' ? strlen(ESCAPED_BRACKET) : 1;
    return bytes;
}

static tutti_status write_file(const char *json, const char *path, tutti_error *error)
{
    bool is_page = tutti_report_path_is_page(path);
    if (!tutti_file_size_is_allowed(is_page ? get_max_page_bytes(json) : strlen(json)))
        return tutti_fail(error, TUTTI_IO, "cannot write %s: it would exceed 'ulimit -f'", path);

    tutti_output output;
    tutti_status status = tutti_output_open(&output, path, error);
    if (status) return status;

    if (is_page)
        tutti_report_page_print(json, output.file);
    else
        fputs(json, output.file);
    return tutti_output_close(&output, TUTTI_OK, error);
}

static tutti_status write_json_or_page(const tutti_summary *summary, const char *path, tutti_error *error)
{
    char *json = create_json(summary);
    tutti_status status = json ? write_file(json, path, error) : tutti_fail_memory(error);
    free(json);
    return status;
}

static tutti_status print_text(const tutti_summary *summary, FILE *out, tutti_error *error)
{
    tutti_summary_print_table(summary, out);
    fputc('\n', out);
    tutti_summary_print_findings(summary, out);
    fputs("Next: ", out);
    tutti_summary_print_next_step(summary, out);

    bool is_written = fputc('\n', out) != EOF && fflush(out) == 0;
    return is_written ? TUTTI_OK : tutti_fail(error, TUTTI_IO, "cannot print the report");
}

tutti_status tutti_summary_write(const tutti_summary *summary, const char *path, FILE *text_stream, tutti_error *error)
{
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", nullptr);
    locale_t program_locale = uselocale(c_locale);

    tutti_status status = path ? write_json_or_page(summary, path, error) : print_text(summary, text_stream, error);

    uselocale(program_locale);
    if (c_locale) freelocale(c_locale);
    return status;
}
