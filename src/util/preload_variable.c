/* Filtering LD_PRELOAD. */
#include "util/preload_variable.h"

#include <stdlib.h>
#include <string.h>

/* Appends the entries of `list` that are not tutti's libraries to `filtered`, and returns whether it has omitted any.
 * Modifies `list`. */
static bool filter_libraries(char *list, char *filtered)
{
    bool has_omitted = false;
    char *end = filtered, *rest;
    for (char *entry = strtok_r(list, ": ", &rest); entry; entry = strtok_r(nullptr, ": ", &rest)) {
        if (!strncmp(basename(entry), "libtutti_", strlen("libtutti_"))) {
            has_omitted = true;
            continue;
        }
        if (end > filtered) end = stpcpy(end, ":");
        end = stpcpy(end, entry);
    }
    return has_omitted;
}

bool tutti_preload_variable_remove(void)
{
    const char *original = getenv("LD_PRELOAD");
    if (!original) return false;

    char *list = strdup(original);
    char *filtered = calloc(strlen(original) + 1, 1);
    bool is_removed = list && filtered && filter_libraries(list, filtered);
    if (is_removed) is_removed = !(*filtered ? setenv("LD_PRELOAD", filtered, true) : unsetenv("LD_PRELOAD"));

    free(list);
    free(filtered);
    return is_removed;
}
