/* The files that tutti writes for a launcher. They are in memory, so nothing has to remove them afterwards. */
#pragma once

#include "launch/argument_list.h"

/* The size limit of host files and program files. */
constexpr size_t TUTTI_MAX_LAUNCHER_FILE_BYTES = 256 * TUTTI_MIB;

/* Creates an empty file. `*path` opens it for any process of this user while this process lives. `name` is the path
 * that tutti_command_print() shows instead. The stream stays open; flush it before the file is used. */
FILE *tutti_memory_file_create(const char *name, const char **path);

/* Lets the files that `command` names outlive an exec of this process. */
void tutti_memory_files_retain(const tutti_argument_list *command);

/* Prints a shell script that writes the files that `command` names, and then runs it. */
void tutti_command_print(const tutti_argument_list *command, FILE *out);
