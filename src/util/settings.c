/* The settings table, and the only code that reads TUTTI_* variables. */
#include "util/settings.h"

#include "util/units.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#define AT(field) offsetof(tutti_settings, field)

const tutti_setting tutti_setting_table[] = {
    {"TUTTI_CLUSTER", "cluster", "FILE", NULL, NULL, TUTTI_SETTING_TEXT, AT(cluster),
     "Read the network's switches and rates from this cluster file. Without one, tutti measures the network"},
    {"TUTTI_ALGORITHM", "algorithm", "COLLECTIVE=NAME", NULL, NULL, TUTTI_SETTING_LIST, AT(algorithm),
     "Force an algorithm for a collective, or the native MPI with the name 'host'. Separate several with commas"},
    {"TUTTI_TRIALS", "trials", "no|yes|always", "yes", NULL, TUTTI_SETTING_CHOICE, AT(trials),
     "On calls that repeat, try other algorithms and the native MPI, and keep the fastest. With 'always', which is for "
     "tests, the trials never end"},
    {"TUTTI_REDUCTIONS", "reductions", "tutti|host|fastest", "tutti", NULL, TUTTI_SETTING_CHOICE, AT(reductions),
     "Choose how floating-point reductions are rounded. 'tutti' gives the same bits on any network, 'host' gives those "
     "of the native MPI, and 'fastest' lets them vary between runs"},
    {"TUTTI_OVERLAP", "overlap", "no|yes", "no", "yes", TUTTI_SETTING_CHOICE, AT(overlap),
     "Request MPI_THREAD_MULTIPLE, so that a thread advances non-blocking collectives while the program computes"},
    {"TUTTI_REPORT", "report", "FILE", NULL, "-", TUTTI_SETTING_OUTPUT, AT(report),
     "Report where the time in MPI went. Without FILE, print tables on standard error. A FILE that ends in .html gets "
     "a web page, and any other gets JSON"},
    {"TUTTI_RECORD", "record", "FILE", NULL, NULL, TUTTI_SETTING_OUTPUT, AT(record),
     "Write the traffic between ranks to FILE, for --traffic and 'tutti place'"},
    {"TUTTI_REORDER", "reorder", "no|yes", "no", "yes", TUTTI_SETTING_CHOICE, AT(reorder),
     "Renumber the ranks for the network if the program passes reorder=true to MPI_Cart_create or "
     "MPI_Dist_graph_create"},
    {"TUTTI_PROBE_SECONDS", "probe-seconds", "SECONDS", "3", NULL, TUTTI_SETTING_SECONDS, AT(probe_seconds),
     "Measure the network for at most this long. With 0, tutti measures nothing"},
    {"TUTTI_HANDSHAKE_SECONDS", "handshake-seconds", "SECONDS", "60", NULL, TUTTI_SETTING_SECONDS,
     AT(handshake_seconds), "End the job if a rank shows no sign of tutti for this long after MPI_Init"},
    {"TUTTI_HANG_SECONDS", "hang-seconds", "SECONDS", "0", NULL, TUTTI_SETTING_SECONDS, AT(hang_seconds),
     "Print where the ranks are after this long without MPI progress. 0 turns this off. Under 'tutti launch', the "
     "default is 300"},
    {"TUTTI_DEVICE_MEMORY", "device-memory", "detect|no|yes|ipc", "detect", NULL, TUTTI_SETTING_CHOICE,
     AT(device_memory),
     "Say whether the program passes GPU memory to MPI. 'detect' checks each buffer, 'ipc' also uses CUDA IPC, 'no' "
     "checks nothing, and 'yes' leaves every call to the native MPI"},
    {"TUTTI_LOG", "log", "no|warning|info|debug|trace", "no", "info", TUTTI_SETTING_CHOICE, AT(log),
     "Write a log with this much detail to standard error. Unlike the other settings, this one may differ between "
     "ranks"},
    {"TUTTI_HOSTS", "hosts", "HOSTLIST", NULL, NULL, TUTTI_SETTING_TEXT, AT(hosts),
     "Give each rank this host name instead of its real one, to try a placement on one machine"},
    {"TUTTI_LEARN", "learn", "KEY", NULL, NULL, TUTTI_SETTING_TEXT, AT(learn),
     "Store the traffic between ranks in the cache under this key. 'tutti launch' sets this for you"},
    {"TUTTI_ALIASES", "aliases", "HOSTLIST", NULL, NULL, TUTTI_SETTING_TEXT, AT(aliases),
     "Give the launcher's names for the hosts, in the order of their first ranks. 'tutti launch' sets this for you"},
};
const int tutti_setting_count = TUTTI_COUNT(tutti_setting_table);

static bool is_any_of(const char *text, const char *const words[static 4])
{
    for (int i = 0; i < 4; i++)
        if (!strcasecmp(text, words[i])) return true;
    return false;
}

static bool is_false(const char *text)
{
    return is_any_of(text, (const char *const[]){"no", "0", "false", "off"});
}

bool tutti_setting_is_true(const char *text)
{
    return is_any_of(text, (const char *const[]){"yes", "1", "true", "on"});
}

static tutti_status parse_output(const tutti_setting *setting, const char *text, const char **path, tutti_error *error)
{
    if (!text || is_false(text)) {
        *path = nullptr;
        return TUTTI_OK;
    }

    *path = tutti_setting_is_true(text) ? setting->implicit_value : text;
    if (!*path) return tutti_fail(error, TUTTI_INVALID, "it takes a file's name, not '%s'", text);
    return TUTTI_OK;
}

/* Sets `*index` to the position of `text` in `choices`, a list that is separated by '|'. */
static tutti_status parse_choice(const char *text, const char *choices, int *index, tutti_error *error)
{
    const char *normalized = text;
    if (is_false(text)) normalized = "no";
    if (tutti_setting_is_true(text)) normalized = "yes";

    const char *choice = choices;
    for (*index = 0; *choice; ++*index) {
        size_t length = strcspn(choice, "|");
        if (length == strlen(normalized) && !strncasecmp(choice, normalized, length)) return TUTTI_OK;

        choice += length;
        if (*choice == '|') choice++;
    }
    return tutti_fail(error, TUTTI_INVALID, "'%.60s' is none of %s", text, choices);
}

static tutti_status parse_value(const tutti_setting *setting, const char *text, void *field, tutti_error *error)
{
    switch (setting->type) {
    case TUTTI_SETTING_CHOICE: return parse_choice(text, setting->argument, field, error);
    case TUTTI_SETTING_OUTPUT: return parse_output(setting, text, field, error);
    case TUTTI_SETTING_SECONDS: return tutti_quantity_parse(text, TUTTI_SECONDS, field, error);
    default: *(const char **)field = text; return TUTTI_OK;
    }
}

/* Returns whether at most `max_distance` insertions, deletions, substitutions and transpositions turn `typed` into
 * `name`, which is in upper case. */
static bool is_within_edit_distance(const char *typed, const char *name, int max_distance)
{
    while (*typed && toupper((unsigned char)*typed) == *name) {
        typed++;
        name++;
    }
    if (!*typed || !*name) return strlen(typed) + strlen(name) <= (size_t)max_distance;
    if (max_distance == 0) return false;

    int remaining = max_distance - 1;
    if (is_within_edit_distance(typed + 1, name, remaining)) return true;
    if (is_within_edit_distance(typed, name + 1, remaining)) return true;
    if (is_within_edit_distance(typed + 1, name + 1, remaining)) return true;

    bool is_transposed = typed[0] == name[1] && typed[1] == name[0];
    return is_transposed && is_within_edit_distance(typed + 2, name + 2, remaining);
}

/* Returns the variable of which `typed` is a misspelling, or a prefix that ends before an underscore. Returns null if
 * `typed` is a setting, and for unrelated names such as TUTTI_ROOT, which module files set. */
static const char *find_similar_setting(const char *typed)
{
    constexpr size_t LONG_NAME_LENGTH = 14;
    const char *similar = nullptr;
    size_t length = strlen(typed);

    for (int i = 0; i < tutti_setting_count; i++) {
        const char *variable = tutti_setting_table[i].variable;
        if (!strcmp(typed, variable)) return nullptr;

        bool is_prefix = !strncmp(typed, variable, length) && variable[length] == '_';
        int max_distance = strlen(variable) < LONG_NAME_LENGTH ? 1 : 2;
        if (is_prefix || is_within_edit_distance(typed, variable, max_distance)) similar = variable;
    }
    return similar;
}

static tutti_status reject_misspelled_variables(tutti_error *error)
{
    for (char **entry = environ; entry && *entry; entry++) {
        if (strncmp(*entry, "TUTTI_", strlen("TUTTI_")) != 0) continue;

        char typed[64];
        snprintf(typed, sizeof typed, "%.*s", (int)strcspn(*entry, "="), *entry);
        const char *similar = find_similar_setting(typed);
        if (similar) return tutti_fail(error, TUTTI_INVALID, "%s is not a setting; did you mean %s?", typed, similar);
    }
    return TUTTI_OK;
}

tutti_status tutti_settings_read(tutti_settings *settings, tutti_error *error)
{
    *settings = (tutti_settings){};
    for (int i = 0; i < tutti_setting_count; i++) {
        const tutti_setting *setting = &tutti_setting_table[i];
        const char *text = getenv(setting->variable);
        if (!text || !*text) text = setting->default_value;

        tutti_error cause;
        if (parse_value(setting, text, (char *)settings + setting->offset, &cause))
            return tutti_fail(error, TUTTI_INVALID, "%s (--%s): %s", setting->variable, setting->option, cause.message);
    }
    return reject_misspelled_variables(error);
}

uint64_t tutti_setting_hash(const tutti_settings *settings, const tutti_setting *setting)
{
    const void *field = (const char *)settings + setting->offset;
    if (setting->type == TUTTI_SETTING_CHOICE) return *(const int *)field;
    if (setting->type == TUTTI_SETTING_SECONDS) return (uint64_t)MIN(*(const double *)field * 1e6, 0x1p63);

    const char *text = *(const char *const *)field;
    return text ? XXH64(text, strlen(text), 0) : 0;
}
