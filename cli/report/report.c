/* tutti report: makes the page for a report in JSON, or a report from the checkpoint file of an unfinished job. */
#include "common/command.h"
#include "report/checkpoint.h"
#include "report/monitor.h"
#include "util/atomic_file.h"
#include "util/text.h"

#include <argp.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    const char *input_path, *output_path;
} report_options;

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    report_options *options = state->input;
    switch (key) {
    case 'o': options->output_path = text; return 0;
    case ARGP_KEY_ARG:
        if (options->input_path) argp_error(state, "give one file, not also '%s'", text);
        options->input_path = text;
        return 0;
    case ARGP_KEY_NO_ARGS: argp_error(state, "which report? Give the file that --report=FILE wrote"); return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static tutti_status check_json(const char *json, const char *path, tutti_error *error)
{
    json_error_t json_error;
    json_t *report = json_loads(json, JSON_DECODE_INT_AS_REAL, &json_error);
    if (!report) return tutti_fail(error, TUTTI_INVALID, "%s:%d: not JSON: %s", path, json_error.line, json_error.text);

    bool is_report = json_is_number(json_object_get(report, "ranks")) &&
                     json_is_number(json_object_get(report, "job_seconds")) &&
                     json_is_array(json_object_get(report, "collectives"));
    json_decref(report);
    if (is_report) return TUTTI_OK;
    return tutti_fail(error, TUTTI_INVALID, "%s is not a report: it lacks ranks, job_seconds or collectives", path);
}

static tutti_status write_page(const char *json, const char *path, tutti_error *error)
{
    tutti_output output;
    tutti_status status = tutti_output_open(&output, path, error);
    if (status) return status;

    tutti_report_page_print(json, output.file);
    return tutti_output_close(&output, TUTTI_OK, error);
}

/* The page's default name is the input's, with ".html" in place of ".json". */
static tutti_status write_page_beside(const char *json, const char *input_path, tutti_error *error)
{
    const char *extension = strrchr(input_path, '.');
    bool has_json_extension = extension && !strcasecmp(extension, ".json");
    int stem_length = (int)(has_json_extension ? (size_t)(extension - input_path) : strlen(input_path));
    char *path;
    if (asprintf(&path, "%.*s.html", stem_length, input_path) < 0) return tutti_fail_memory(error);

    tutti_status status = write_page(json, path, error);
    if (!status) printf("Wrote %s\n", path);
    free(path);
    return status;
}

static tutti_status convert_json(const report_options *options, tutti_error *error)
{
    constexpr size_t MAX_JSON_BYTES = 256 * TUTTI_MIB;
    char *json = nullptr;
    tutti_status status = tutti_text_read(options->input_path, "report", MAX_JSON_BYTES, &json, error);
    if (!status) status = check_json(json, options->input_path, error);
    if (!status && options->output_path) status = write_page(json, options->output_path, error);
    if (!status && !options->output_path) status = write_page_beside(json, options->input_path, error);
    free(json);
    return status;
}

static tutti_status convert_checkpoint(const report_options *options, tutti_error *error)
{
    tutti_summary *summary;
    tutti_status status = tutti_checkpoint_read(options->input_path, &summary, error);
    if (status) return status;

    tutti_summary_resolve_sites(summary);
    status = tutti_summary_write(summary, options->output_path, stdout, error);
    tutti_summary_free(summary);
    return status;
}

static bool is_same_file(const char *path, const char *other_path)
{
    struct stat file, other;
    return !stat(path, &file) && !stat(other_path, &other) && file.st_dev == other.st_dev &&
           file.st_ino == other.st_ino;
}

tutti_command tutti_command_report;

int tutti_command_report(int argc, char **argv)
{
    static const struct argp_option option_table[] = {
        {"output", 'o', "FILE", 0,
         "Write to FILE, or with '-' to standard output. From a checkpoint, a name that ends in .html gives the page, "
         "and any other gives JSON",
         0},
        {},
    };
    static const struct argp parser = {
        .options = option_table,
        .parser = parse_option,
        .args_doc = "FILE.json\nFILE" TUTTI_CHECKPOINT_SUFFIX,
        .doc = "Turn the JSON of --report=FILE.json into one self-contained page, FILE.html. Given the checkpoint file "
               "of a job that is still running or was killed, print its report so far.\v"
               "Examples:\n  tutti report run.json\n  tutti report run.json" TUTTI_CHECKPOINT_SUFFIX " -o run.html"};
    report_options options = {};
    argp_parse(&parser, argc, argv, 0, nullptr, &options);

    tutti_error error;
    tutti_status status;
    if (options.output_path && is_same_file(options.input_path, options.output_path))
        status = tutti_fail(&error, TUTTI_INVALID, "--output=%s would replace the input", options.output_path);
    else if (tutti_checkpoint_is_file(options.input_path))
        status = convert_checkpoint(&options, &error);
    else
        status = convert_json(&options, &error);
    return tutti_command_exit(status, &error);
}
