/* An argp parser that is generated from the table of settings. */
#include "common/setting_options.h"

#include "util/settings.h"

#include <stdlib.h>
#include <string.h>

constexpr int FIRST_KEY = 1024;
constexpr int MAX_SETTINGS = 63;

void tutti_variable_extend(const char *variable, const char *value, char separator, bool prepends)
{
    const char *old_value = getenv(variable);
    char *joined = nullptr;
    if (old_value && *old_value) {
        const char *first = prepends ? value : old_value;
        const char *second = prepends ? old_value : value;
        if (asprintf(&joined, "%s%c%s", first, separator, second) < 0) joined = nullptr;
    }

    setenv(variable, joined ? joined : value, true);
    free(joined);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    if (key == ARGP_KEY_NO_ARGS) argp_error(state, "which program should run?");
    if (key < FIRST_KEY || key >= FIRST_KEY + tutti_setting_count) return ARGP_ERR_UNKNOWN;
    const tutti_setting *setting = &tutti_setting_table[key - FIRST_KEY];

    /* `tutti launch` passes a list as an option also to ranks that inherit the variable. */
    const char *value = getenv(setting->variable);
    if (setting->type == TUTTI_SETTING_LIST && value && strcmp(value, argument) != 0)
        tutti_variable_extend(setting->variable, argument, ',', false);
    else
        setenv(setting->variable, argument ? argument : setting->implicit_value, true);
    return 0;
}

const struct argp_child *tutti_setting_options_get(const char *header)
{
    static struct argp_option options[MAX_SETTINGS + 1];
    static const struct argp parser = {.options = options, .parser = parse_option};
    static struct argp_child children[2];

    for (int i = 0; i < MIN(tutti_setting_count, MAX_SETTINGS); i++) {
        const tutti_setting *setting = &tutti_setting_table[i];
        int flags = setting->implicit_value ? OPTION_ARG_OPTIONAL : 0;
        options[i] = (struct argp_option){setting->option, FIRST_KEY + i, setting->argument, flags, setting->help, 0};
    }

    children[0] = (struct argp_child){.argp = &parser, .header = header};
    return children;
}

char **tutti_parse_up_to_program(const struct argp *parser, int argc, char **argv, void *input)
{
    int program_index = argc;
    error_t parse_error = argp_parse(parser, argc, argv, ARGP_IN_ORDER, &program_index, input);
    if (parse_error || program_index == argc) exit(EXIT_FAILURE);
    return argv + program_index;
}
