/* Building a launcher's command from a parsed line, an edit and a wrapper for the programs. */
#include "launch/launch_line.h"
#include "launch/memory_file.h"

#include <string.h>

typedef struct {
    const tutti_launch_line *line;
    const tutti_argument_list *wrapper;
    tutti_wrapper_mode mode;
    unsigned dropped_roles;
} builder_state;

void tutti_line_edit_free(tutti_line_edit *edit)
{
    tutti_argument_list_free(&edit->options);
    edit->dropped_roles = 0;
}

static void add_options(const builder_state *state, size_t segment_index, tutti_argument_list *command)
{
    const tutti_option_list *options = &state->line->segments[segment_index].options;
    for (size_t i = 0; i < options->count; i++)
        if (!(options->items[i].roles & state->dropped_roles))
            tutti_argument_list_append(command, options->items[i].arguments.items);
}

static void add_program(const builder_state *state, size_t segment_index, tutti_argument_list *command)
{
    const tutti_argument_list *program = &state->line->segments[segment_index].program;
    if (!program->count) return;

    tutti_argument_list_append(command, state->wrapper->items);
    if (state->mode == TUTTI_LOCATE_PROGRAMS) {
        tutti_argument_list_add(command, "%zu", segment_index);
        tutti_argument_list_add(command, "%s", program->items[0]);
        return;
    }

    if (program->items[0][0] == '-') tutti_argument_list_add(command, "--");
    tutti_argument_list_append(command, program->items);
}

static const char *write_program_file(const builder_state *state)
{
    const char *path;
    FILE *file = tutti_memory_file_create("./tutti.programs", &path);

    for (size_t i = 0; i < state->line->segment_count; i++) {
        if (!state->line->segments[i].is_in_file) continue;
        TUTTI_AUTO_ARGUMENTS words = {};
        add_options(state, i, &words);
        add_program(state, i, &words);
        for (size_t k = 0; k < words.count; k++)
            fprintf(file, "%s%c", words.items[k], k + 1 < words.count ? ' ' : '\n');
    }
    fflush(file);
    return path;
}

static tutti_status add_program_file(const builder_state *state, tutti_argument_list *command, tutti_error *error)
{
    static char *const options[] = {
        [TUTTI_OPEN_MPI] = "--app", [TUTTI_HYDRA] = "-configfile", [TUTTI_SRUN] = "--multi-prog"};
    const tutti_launch_line *line = state->line;

    for (size_t i = 0; i < state->wrapper->count; i++) {
        const char *argument = state->wrapper->items[i];
        if (strpbrk(argument, " \t\n#%'\\") || strstr(argument, "//"))
            return tutti_fail(error, TUTTI_INVALID, "a file for %s cannot hold the argument '%.200s'",
                              options[line->launcher.kind], argument);
    }

    tutti_argument_list_add(command, "%s", options[line->launcher.kind]);
    tutti_argument_list_add(command, "%s", write_program_file(state));
    if (state->mode == TUTTI_WRAP_PROGRAMS && line->file_arguments.count)
        tutti_argument_list_append(command, line->file_arguments.items + 1);
    return TUTTI_OK;
}

tutti_status tutti_launch_line_build(const tutti_launch_line *line, const tutti_line_edit *edit,
                                     const tutti_argument_list *wrapper, tutti_wrapper_mode mode,
                                     tutti_argument_list *command, tutti_error *error)
{
    bool is_helper_job = mode != TUTTI_WRAP_PROGRAMS;
    builder_state state = {line, wrapper, mode, edit->dropped_roles | TUTTI_ROLE_PROGRAM_FILE | TUTTI_ROLE_SEARCH_PATH};
    if (is_helper_job) state.dropped_roles |= TUTTI_ROLE_SIDE_EFFECT;

    tutti_argument_list_append(command, line->launcher.command.items);
    add_options(&state, 0, command);
    tutti_argument_list_append(command, edit->options.items);
    if (is_helper_job && line->launcher.kind == TUTTI_SRUN) /* overrides SRUN_OUTPUT and the like */
        tutti_argument_list_append(command, (char *[]){"--input=none", "--output=all", "--error=all", nullptr});

    if (mode == TUTTI_RUN_WRAPPER) {
        tutti_argument_list_append(command, wrapper->items);
        return TUTTI_OK;
    }
    if (line->program_file) return add_program_file(&state, command, error);

    add_program(&state, 0, command);
    for (size_t i = 1; i < line->segment_count; i++) {
        tutti_argument_list_add(command, ":");
        add_options(&state, i, command);
        add_program(&state, i, command);
    }
    return TUTTI_OK;
}
