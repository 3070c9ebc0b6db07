/* Recognising a topology.yaml, and getting its translation. */
#include "topology/yaml.h"

#include "util/text.h"

#include <stdlib.h>
#include <string.h>

bool tutti_yaml_is_yaml(const char *text)
{
    static const char WHITESPACE[] = " \t\f\v\r\n";
    for (text += strspn(text, WHITESPACE); *text == '#'; text += strspn(text, WHITESPACE))
        text += strcspn(text, "\r\n");

    bool starts_with_key = text[strspn(text, "abcdefghijklmnopqrstuvwxyz_")] == ':';
    return starts_with_key || (*text && strchr("-%[{", *text));
}

static tutti_status read_translation(char **text, const char *origin, tutti_error *error)
{
    const char *path = getenv(TUTTI_YAML_TRANSLATION_VARIABLE);
    if (!path || tutti_text_read(path, "translation", TUTTI_MAX_CLUSTER_FILE_BYTES, text, nullptr))
        return tutti_fail(error, TUTTI_INVALID,
                          "%s is YAML, which only the tutti command reads; start the program with 'tutti run', or give "
                          "what 'scontrol show topology' prints",
                          origin);

    size_t prefix_length = strlen(TUTTI_YAML_ERROR_PREFIX);
    if (strncmp(*text, TUTTI_YAML_ERROR_PREFIX, prefix_length) != 0) return TUTTI_OK;
    tutti_error_set(error, "%s", *text + prefix_length);
    free(*text);
    return TUTTI_INVALID;
}

tutti_status tutti_yaml_replace(char **text, const char *origin, tutti_error *error)
{
    char *yaml = *text;
    tutti_status status =
        tutti_yaml_translate ? tutti_yaml_translate(yaml, origin, text, error) : read_translation(text, origin, error);
    free(yaml);
    return status;
}
