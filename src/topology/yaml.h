/* Slurm's topology.yaml is read by translating it to the lines of topology.conf. The translator needs libyaml, so it is
 * a module of the tutti command. `tutti run` translates the file before it executes a program. */
#pragma once

#include "topology/cluster.h"

/* The path of the file in which `tutti run` has left the translation, or this prefix and an error message. */
#define TUTTI_YAML_TRANSLATION_VARIABLE "TUTTI_TRANSLATED_TOPOLOGY"
#define TUTTI_YAML_ERROR_PREFIX "error: "

/* Whether `text` starts like YAML or JSON, which no line of topology.conf does. */
bool tutti_yaml_is_yaml(const char *text);

/* Frees `*text`, and on success replaces it by its translation. `origin` names the text in messages. */
tutti_status tutti_yaml_replace(char **text, const char *origin, tutti_error *error);

/* Translates the default topology of `yaml`. `*text` is for free(), and has each switch on the line that `yaml` has it
 * on, where that is possible. Null outside the tutti command. */
[[gnu::weak]] tutti_status tutti_yaml_translate(const char *yaml, const char *origin, char **text, tutti_error *error);
