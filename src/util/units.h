/* Parsing and formatting quantities with units, such as 4MiB, 25Gbit and 40us, independently of the program's locale.
 */
#pragma once

#include "util/base.h"

typedef enum {
    TUTTI_BYTES,   /* a bare number is bytes */
    TUTTI_RATE,    /* stored as bytes per second; the unit is required */
    TUTTI_SECONDS, /* a bare number is seconds */
    TUTTI_NUMBER,  /* no unit */
} tutti_dimension;

/* A short string that is returned by value, so that one printf() can take several. */
typedef struct {
    char text[32];
} tutti_short_string;

/* Parses `text` as a finite, non-negative quantity. */
tutti_status tutti_quantity_parse(const char *text, tutti_dimension dimension, double *value, tutti_error *error);

/* Formats `value` to four digits, in the largest unit that does not exceed it. tutti_quantity_parse accepts the result.
 */
tutti_short_string tutti_quantity_format(double value, tutti_dimension dimension);
