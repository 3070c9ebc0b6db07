/* The one table of settings. Each is a TUTTI_* variable and an option of `tutti run`. */
#pragma once

#include "util/base.h"

enum { TUTTI_REDUCTIONS_TUTTI, TUTTI_REDUCTIONS_NATIVE, TUTTI_REDUCTIONS_FASTEST };
enum { TUTTI_TRIALS_NO, TUTTI_TRIALS_YES, TUTTI_TRIALS_ALWAYS };
enum { TUTTI_DEVICES_DETECT, TUTTI_DEVICES_NO, TUTTI_DEVICES_YES, TUTTI_DEVICES_IPC };

/* The strings point into the environment, and are null if the variable is unset or empty. */
typedef struct {
    const char *cluster, *algorithm, *hosts, *report, *record, *learn, *aliases;
    int reductions, trials, device_memory, reorder, overlap, log;
    double probe_seconds, handshake_seconds, hang_seconds;
} tutti_settings;

typedef enum {
    TUTTI_SETTING_TEXT,
    TUTTI_SETTING_LIST,   /* text; a repeated option appends to it, after a comma */
    TUTTI_SETTING_OUTPUT, /* a path; 'no' and its synonyms mean none, and 'yes' means `implicit_value` */
    TUTTI_SETTING_CHOICE, /* an index into `argument`, which lists the choices, separated by '|' */
    TUTTI_SETTING_SECONDS,
} tutti_setting_type;

typedef struct {
    const char *variable, *option, *argument;
    const char *default_value;  /* may be null */
    const char *implicit_value; /* of the option without an argument; null if the argument is required */
    tutti_setting_type type;
    size_t offset; /* in tutti_settings */
    const char *help;
} tutti_setting;

extern const tutti_setting tutti_setting_table[];
extern const int tutti_setting_count;

/* Reads the environment. Fails on an invalid value, and on a TUTTI_* name that looks like a misspelled setting. */
tutti_status tutti_settings_read(tutti_settings *settings, tutti_error *error);

/* Returns whether `text` is yes, 1, true or on, in any case. */
bool tutti_setting_is_true(const char *text);

/* Returns a hash of the value of `setting`, with which ranks check that their settings are equal. */
uint64_t tutti_setting_hash(const tutti_settings *settings, const tutti_setting *setting);
