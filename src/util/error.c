/* Formatting error messages. */
#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>

void tutti_error_set(tutti_error *error, const char *format, ...)
{
    if (!error) return;

    tutti_error formatted = {}; /* a copy, because an argument may point into `error` */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(formatted.message, sizeof formatted.message, format, arguments);
    va_end(arguments);
    *error = formatted;
}
