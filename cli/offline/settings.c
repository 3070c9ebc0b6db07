/* tutti settings: lists the settings table. */
#include "util/settings.h"
#include "common/command.h"

#include <argp.h>
#include <stdlib.h>

tutti_command tutti_command_settings;

int tutti_command_settings(int argc, char **argv)
{
    const struct argp parser = {.doc = "List the TUTTI_* variables. Each is also an option of 'tutti run'.\v"
                                       "Example:\n  TUTTI_REDUCTIONS=host tutti settings"};
    argp_parse(&parser, argc, argv, 0, nullptr, nullptr);

    for (int i = 0; i < tutti_setting_count; i++) {
        const tutti_setting *setting = &tutti_setting_table[i];
        const char *value = getenv(setting->variable);
        printf("%s=%s  (--%s)\n    %s.\n", setting->variable, setting->argument, setting->option, setting->help);
        if (setting->default_value) printf("    Default: %s\n", setting->default_value);
        if (value) printf("    Now: %s\n", value);
    }

    tutti_settings settings;
    tutti_error error;
    return tutti_command_exit(tutti_settings_read(&settings, &error), &error);
}
