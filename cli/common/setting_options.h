/* The settings as options of a command that starts a program. An option sets its TUTTI_* variable. */
#pragma once

#include <argp.h>

/* Returns the children for the command's parser. `header`, which may be null, precedes the options in the help. */
const struct argp_child *tutti_setting_options_get(const char *header);

/* Parses the options up to the program's name, and returns the arguments from that name on. Exits if there is none. */
char **tutti_parse_up_to_program(const struct argp *parser, int argc, char **argv, void *input);

/* Appends or prepends `value` to the environment variable, with `separator` unless the variable is empty. */
void tutti_variable_extend(const char *variable, const char *value, char separator, bool prepends);
