/* Parses and formats algorithm names, in the syntax of the TUTTI_ALGORITHM setting. */
#include "algorithms/plan.h"

#include <stdlib.h>
#include <string.h>

constexpr int MAX_PARAMETER = 1 << 20;

static tutti_status find_algorithm(const char *name, tutti_collective collective, tutti_override *override,
                                   tutti_error *error)
{
    *override = (tutti_override){.is_forced = strcasecmp(name, "auto") != 0};
    if (!override->is_forced || !strcasecmp(name, "host")) return TUTTI_OK;

    tutti_error valid_names = {"auto, host"};
    for (const tutti_algorithm *algorithm = tutti_algorithms; algorithm < tutti_algorithms + tutti_algorithm_count;
         algorithm++) {
        if (!tutti_algorithm_supports(algorithm, collective)) continue;
        if (!strcasecmp(name, algorithm->name)) override->algorithm = algorithm;
        tutti_error_set(&valid_names, "%s, %s", valid_names.message, algorithm->name);
    }

    if (override->algorithm) return TUTTI_OK;
    return tutti_fail(error, TUTTI_INVALID, "%s has no algorithm '%.60s'; it has %s",
                      tutti_collectives[collective].name, name, valid_names.message);
}

static tutti_status parse_override(char *text, tutti_override *overrides, tutti_error *error)
{
    tutti_collective collective;
    const char *collective_name = strsep(&text, "=");
    if (!text) return tutti_fail(error, TUTTI_INVALID, "'%.60s' is not COLLECTIVE=NAME", collective_name);

    tutti_status status = tutti_collective_find(collective_name, &collective, error);
    if (status) return status;

    tutti_override *override = &overrides[collective];
    const char *name = strsep(&text, ":");
    status = find_algorithm(name, collective, override, error);

    for (int i = 0; !status && text; i++) {
        char *number = strsep(&text, ":");
        char *end;
        long value = strtol(number, &end, 10);
        if (!override->algorithm || i >= 2 || !override->algorithm->variants[0][i])
            return tutti_fail(error, TUTTI_INVALID, "'%s' takes only %d parameters", name, i);
        if (*end || value < 1 || value > MAX_PARAMETER)
            return tutti_fail(error, TUTTI_INVALID, "'%.20s' is not a parameter from 1 to %d", number, MAX_PARAMETER);
        override->parameters[i] = (int)value;
    }

    /* An override for Reduce_scatter also applies to its special case, unless that has its own. */
    tutti_override *block_override = &overrides[TUTTI_REDUCE_SCATTER_BLOCK];
    if (collective == TUTTI_REDUCE_SCATTER && !block_override->is_forced) *block_override = *override;
    return status;
}

tutti_status tutti_overrides_parse(const char *text, tutti_override overrides[TUTTI_COLLECTIVE_COUNT],
                                   tutti_error *error)
{
    memset(overrides, 0, TUTTI_COLLECTIVE_COUNT * sizeof *overrides);
    char *copy = strdup(text ? text : ""), *rest = copy;
    tutti_status status = copy ? TUTTI_OK : tutti_fail_memory(error);

    while (!status && rest) {
        char *item = strsep(&rest, ", ");
        if (*item) status = parse_override(item, overrides, error);
    }

    free(copy);
    if (status && error) tutti_error_set(error, "TUTTI_ALGORITHM (--algorithm): %s", error->message);
    return status;
}

tutti_choice_name tutti_choice_format(const tutti_choice *choice)
{
    tutti_choice_name name;
    int length = snprintf(name.text, sizeof name.text, "%s", choice->algorithm ? choice->algorithm->name : "host");
    for (int i = 0; i < 2 && choice->parameters[i]; i++)
        length += snprintf(name.text + length, sizeof name.text - length, ":%d", choice->parameters[i]);
    return name;
}
