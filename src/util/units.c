/* Parsing and formatting quantities with units. */
#include "util/units.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    double factor;
    tutti_dimension dimension;
    bool is_printed; /* false for a unit that is only parsed */
} unit;

/* The printed units of each dimension are in ascending order. */
static const unit units[] = {
    {"B", 1, TUTTI_BYTES, true},
    {"KiB", 0x1p10, TUTTI_BYTES, true},
    {"MiB", 0x1p20, TUTTI_BYTES, true},
    {"GiB", 0x1p30, TUTTI_BYTES, true},
    {"TiB", 0x1p40, TUTTI_BYTES, true},
    {"", 1, TUTTI_BYTES, false},
    {"K", 0x1p10, TUTTI_BYTES, false},
    {"M", 0x1p20, TUTTI_BYTES, false},
    {"G", 0x1p30, TUTTI_BYTES, false},
    {"kB", 1e3, TUTTI_BYTES, false},
    {"MB", 1e6, TUTTI_BYTES, false},
    {"GB", 1e9, TUTTI_BYTES, false},
    {"kbit", 1e3 / 8, TUTTI_RATE, true},
    {"Mbit", 1e6 / 8, TUTTI_RATE, true},
    {"Gbit", 1e9 / 8, TUTTI_RATE, true},
    {"Tbit", 1e12 / 8, TUTTI_RATE, true},
    {"Mbit/s", 1e6 / 8, TUTTI_RATE, false},
    {"Gbit/s", 1e9 / 8, TUTTI_RATE, false},
    {"Mbps", 1e6 / 8, TUTTI_RATE, false},
    {"Gbps", 1e9 / 8, TUTTI_RATE, false},
    {"ns", 1e-9, TUTTI_SECONDS, true},
    {"us", 1e-6, TUTTI_SECONDS, true},
    {"ms", 1e-3, TUTTI_SECONDS, true},
    {"s", 1, TUTTI_SECONDS, true},
    {"", 1, TUTTI_SECONDS, false},
    {"µs", 1e-6, TUTTI_SECONDS, false},
    {"", 1, TUTTI_NUMBER, true},
};

static const char *const expected_forms[] = {
    [TUTTI_BYTES] = "a size such as 4096, 64KiB or 4MiB",
    [TUTTI_RATE] = "a rate such as 100Mbit or 25Gbit",
    [TUTTI_SECONDS] = "a time such as 40us, 2ms or 1.5s",
    [TUTTI_NUMBER] = "a number of zero or more",
};

static const unit *find_unit(const char *name, tutti_dimension dimension, locale_t locale)
{
    for (int i = 0; i < TUTTI_COUNT(units); i++)
        if (units[i].dimension == dimension && !strcasecmp_l(name, units[i].name, locale)) return &units[i];
    return nullptr;
}

tutti_status tutti_quantity_parse(const char *text, tutti_dimension dimension, double *value, tutti_error *error)
{
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", nullptr);
    if (!c_locale) return tutti_fail_memory(error);

    char *suffix;
    double number = strtod_l(text, &suffix, c_locale);
    const unit *text_unit = find_unit(suffix + strspn(suffix, " "), dimension, c_locale);
    freelocale(c_locale);

    bool has_number = suffix != text;
    if (!has_number || !text_unit || number < 0 || !isfinite(number * text_unit->factor))
        return tutti_fail(error, TUTTI_INVALID, "'%.60s' is not %s", text, expected_forms[dimension]);

    *value = number * text_unit->factor;
    return TUTTI_OK;
}

/* Returns the largest printed unit in which `value` rounds to at least 1, or else the smallest one. */
static unit select_printed_unit(double value, tutti_dimension dimension)
{
    unit selected = {};
    for (int i = 0; i < TUTTI_COUNT(units); i++) {
        if (units[i].dimension != dimension || !units[i].is_printed) continue;
        if (!selected.name || value >= 0.99995 * units[i].factor) selected = units[i];
    }
    return selected;
}

tutti_short_string tutti_quantity_format(double value, tutti_dimension dimension)
{
    unit printed_unit = select_printed_unit(value, dimension);
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", nullptr);
    locale_t previous_locale = uselocale(c_locale);

    tutti_short_string formatted;
    snprintf(formatted.text, sizeof formatted.text, "%.4g%s", value / printed_unit.factor, printed_unit.name);

    uselocale(previous_locale);
    if (c_locale) freelocale(c_locale);
    return formatted;
}
