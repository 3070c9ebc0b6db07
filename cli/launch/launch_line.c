/* Splitting a launcher's command line and its program file into segments. */
#include "launch/launch_line.h"

#include "launch/memory_file.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

static const char BLANKS[] = " \t";

static size_t count_arguments(char *const *arguments)
{
    size_t count = 0;
    while (arguments && arguments[count]) count++;
    return count;
}

static tutti_launch_segment *add_segment(tutti_launch_line *line, bool is_in_file)
{
    tutti_launch_segment *segment =
        tutti_array_append(&line->segments, &line->segment_count, &line->segment_capacity, sizeof *segment);
    *segment = (tutti_launch_segment){.is_in_file = is_in_file};
    return segment;
}

static void parse_all_options(tutti_launch_segment *segment, tutti_launcher_kind kind, char *const *arguments,
                              size_t count)
{
    for (size_t index = 0; index < count;)
        index += tutti_option_list_parse(&segment->options, kind, arguments + index, count - index);
}

/* Parses options up to the program, and returns its index. The wrapper's path makes a "--" before it unnecessary. */
static size_t parse_leading_options(tutti_launch_segment *segment, tutti_launcher_kind kind, char *const *arguments,
                                    size_t count)
{
    size_t index = 0;
    while (index < count && arguments[index][0] == '-') {
        if (!strcmp(arguments[index], "--")) return index + 1;
        index += tutti_option_list_parse(&segment->options, kind, arguments + index, count - index);
    }
    return index;
}

/* `option_count` is the number of arguments before the first program, or SIZE_MAX if the options have to tell. */
static void parse_segments(tutti_launch_line *line, char *const *arguments, size_t option_count, bool is_in_file)
{
    tutti_launcher_kind kind = line->launcher.kind;
    size_t count = count_arguments(arguments);

    for (size_t index = 0; index <= count; index++) {
        tutti_launch_segment *segment = add_segment(line, is_in_file);
        if (index == 0 && option_count != SIZE_MAX) {
            parse_all_options(segment, kind, arguments, option_count);
            index = option_count;
        } else if (index < count) {
            index += parse_leading_options(segment, kind, arguments + index, count - index);
        }

        for (; index < count && strcmp(arguments[index], ":") != 0; index++)
            tutti_argument_list_add(&segment->program, "%s", arguments[index]);
    }
}

/* A line of srun's file has the ranks, the program, and arguments in srun's own quoting, which stay one string. */
static void parse_multi_prog_line(tutti_launch_line *line, const char *text)
{
    tutti_launch_segment *segment = add_segment(line, true);
    TUTTI_AUTO_ARGUMENTS words = {};
    tutti_argument_list_split(&words, text, BLANKS);
    parse_all_options(segment, TUTTI_SRUN, words.items, 1);
    if (words.count < 2) return;

    const char *after_ranks = text + strlen(words.items[0]);
    const char *after_program = strstr(after_ranks, words.items[1]) + strlen(words.items[1]);
    tutti_argument_list_add(&segment->program, "%s", words.items[1]);
    if (*after_program) tutti_argument_list_add(&segment->program, "%s", after_program + 1);
}

static void join_continued_lines(char *text)
{
    char *end = text;
    for (; *text; text++) {
        if (text[0] == '\\' && text[1] == '\n')
            text++;
        else
            *end++ = *text;
    }
    *end = 0;
}

/* A file that cannot be read leaves the line without programs, so that the launcher reports it. */
static void parse_program_file(tutti_launch_line *line)
{
    TUTTI_AUTO_FREE char *text = nullptr;
    if (tutti_text_read(line->program_file, "program file", TUTTI_MAX_LAUNCHER_FILE_BYTES, &text, nullptr)) return;

    bool is_srun = line->launcher.kind == TUTTI_SRUN;
    if (is_srun) join_continued_lines(text);

    for (char *cursor = text; cursor;) {
        char *file_line = strsep(&cursor, "\n");
        file_line += strspn(file_line, BLANKS);
        char *slashes = line->launcher.kind == TUTTI_OPEN_MPI ? strstr(file_line, "//") : nullptr;
        if (slashes) *slashes = 0;
        if (!is_srun) *strchrnul(file_line, '#') = 0;
        if (!*file_line || *file_line == '#') continue;

        if (is_srun) {
            parse_multi_prog_line(line, file_line);
        } else {
            TUTTI_AUTO_ARGUMENTS words = {};
            tutti_argument_list_split(&words, file_line, BLANKS);
            parse_segments(line, words.items, SIZE_MAX, true);
        }
    }
}

static void find_program_file(tutti_launch_line *line)
{
    const tutti_launcher_option *option = tutti_launch_line_find_option(line, TUTTI_ROLE_PROGRAM_FILE);
    if (!option || line->segment_count > 1) return;

    if (line->launcher.kind != TUTTI_SRUN) {
        line->program_file = option->value;
    } else if (line->segments[0].program.count) {
        line->file_arguments = line->segments[0].program;
        line->segments[0].program = (tutti_argument_list){};
        line->program_file = line->file_arguments.items[0];
    }
}

static void summarize_segments(tutti_launch_line *line)
{
    line->program_count = 0;
    for (size_t i = 0; i < line->segment_count; i++) {
        const tutti_launch_segment *segment = &line->segments[i];
        line->program_count += segment->program.count > 0;
        for (size_t k = 0; k < segment->options.count; k++) line->roles |= segment->options.items[k].roles;
    }
}

void tutti_launch_line_parse(tutti_launch_line *line, char *const *arguments, size_t program_index)
{
    *line = (tutti_launch_line){};
    size_t launcher_count = tutti_launcher_identify(&line->launcher, arguments, MAX(program_index, 1));
    tutti_argument_list_append(&line->verbatim, arguments + launcher_count);

    parse_segments(line, arguments + launcher_count, program_index ? program_index - launcher_count : SIZE_MAX, false);
    find_program_file(line);
    if (line->program_file) parse_program_file(line);
    summarize_segments(line);
}

void tutti_launch_line_add_options(tutti_launch_line *line, char *const *arguments)
{
    parse_all_options(&line->segments[0], line->launcher.kind, arguments, count_arguments(arguments));
    summarize_segments(line);

    tutti_argument_list verbatim = {};
    tutti_argument_list_append(&verbatim, arguments);
    tutti_argument_list_append(&verbatim, line->verbatim.items);
    tutti_argument_list_free(&line->verbatim);
    line->verbatim = verbatim;
}

const tutti_launcher_option *tutti_launch_line_find_option(const tutti_launch_line *line, unsigned roles)
{
    const tutti_option_list *options = &line->segments[0].options;
    for (size_t i = options->count; i > 0; i--)
        if (options->items[i - 1].roles & roles) return &options->items[i - 1];
    return nullptr;
}

int tutti_launch_line_get_number(const tutti_launch_line *line, unsigned roles)
{
    const tutti_launcher_option *option = tutti_launch_line_find_option(line, roles);
    long number = option ? strtol(option->value, nullptr, 10) : 0;
    return number > 0 && number <= INT_MAX ? (int)number : 0;
}

bool tutti_launch_line_select_plugin(const tutti_launch_line *line, tutti_launcher_kind kind,
                                     tutti_argument_list *options)
{
    const char *plugin = tutti_slurm_plugin_get(kind);
    if (line->roles & TUTTI_ROLE_PLUGIN || getenv("SLURM_MPI_TYPE") || !*plugin) return true;
    if (!tutti_srun_has_plugin(&line->launcher, plugin)) return false;

    tutti_argument_list_add(options, "--mpi=%s", plugin);
    return true;
}

void tutti_launch_line_free(tutti_launch_line *line)
{
    for (size_t i = 0; i < line->segment_count; i++) {
        tutti_option_list_free(&line->segments[i].options);
        tutti_argument_list_free(&line->segments[i].program);
    }
    free(line->segments);
    tutti_argument_list_free(&line->launcher.command);
    tutti_argument_list_free(&line->verbatim);
    tutti_argument_list_free(&line->file_arguments);
    *line = (tutti_launch_line){};
}
