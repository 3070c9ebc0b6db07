/* A launcher's command line, split into options and programs, and the commands that tutti derives from it. */
#pragma once

#include "launch/launcher_options.h"

/* What lies between two ':' arguments, or on one line of a program file. */
typedef struct {
    tutti_option_list options;
    tutti_argument_list program; /* with its arguments; may be empty */
    bool is_in_file;
} tutti_launch_segment;

/* A zeroed line can be freed. */
typedef struct {
    tutti_launcher launcher;
    tutti_argument_list verbatim;   /* the arguments after the launcher's name */
    tutti_launch_segment *segments; /* at least one, and the first is not in a file */
    size_t segment_count, segment_capacity;
    int program_count;
    unsigned roles;                     /* of all options */
    const char *program_file;           /* the path of the file that lists the programs, or null */
    tutti_argument_list file_arguments; /* srun's: that path, and the arguments that every program gets */
} tutti_launch_line;

/* Parses `arguments`, which start with the launcher. If `program_index` is not 0, the first program starts there. */
void tutti_launch_line_parse(tutti_launch_line *line, char *const *arguments, size_t program_index);

/* Adds options, given up to a null pointer, to the first segment. */
void tutti_launch_line_add_options(tutti_launch_line *line, char *const *arguments);

/* Returns the first segment's last option that has one of `roles`, or null. */
const tutti_launcher_option *tutti_launch_line_find_option(const tutti_launch_line *line, unsigned roles);

/* Returns the number that starts the value of that option, or 0. */
int tutti_launch_line_get_number(const tutti_launch_line *line, unsigned roles);

/* Adds srun's --mpi for an MPI of `kind` to `options`, unless the user has selected a plugin. Returns false if srun
 * lacks the plugin that it would need. */
bool tutti_launch_line_select_plugin(const tutti_launch_line *line, tutti_launcher_kind kind,
                                     tutti_argument_list *options);

void tutti_launch_line_free(tutti_launch_line *line);

/* A change to a line's options. A zeroed one changes nothing. */
typedef struct {
    unsigned dropped_roles;
    tutti_argument_list options; /* added to those of the first segment */
} tutti_line_edit;

void tutti_line_edit_free(tutti_line_edit *edit);

typedef enum {
    TUTTI_WRAP_PROGRAMS,   /* the wrapper precedes each program */
    TUTTI_LOCATE_PROGRAMS, /* the wrapper gets each segment's index and the name of its program */
    TUTTI_RUN_WRAPPER,     /* the wrapper is the only program */
} tutti_wrapper_mode;

/* Appends the edited line to `command`. Except with TUTTI_WRAP_PROGRAMS, that is a helper job, which gets no option
 * with a side effect. Fails if the line has a program file, whose syntax cannot hold an argument of `wrapper`. */
tutti_status tutti_launch_line_build(const tutti_launch_line *line, const tutti_line_edit *edit,
                                     const tutti_argument_list *wrapper, tutti_wrapper_mode mode,
                                     tutti_argument_list *command, tutti_error *error);
