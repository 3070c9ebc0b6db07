/* The root element of an SVG image, and escaping of text. */
#include "common/svg.h"

#include "util/base.h"

#include <jansson.h>
#include <stdarg.h>

static bool is_valid_utf8(const char *text)
{
    json_t *string = json_string(text);
    bool is_valid = string != nullptr;
    json_decref(string);
    return is_valid;
}

/* XML allows neither control characters nor invalid UTF-8, so those bytes become '?'. */
static void write_escaped(FILE *out, const char *text)
{
    bool is_utf8 = is_valid_utf8(text);
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (*byte == '<' || *byte == '>' || *byte == '&')
            fprintf(out, "&#%d;", *byte);
        else if (*byte < ' ' || (*byte > '~' && !is_utf8))
            fputc('?', out);
        else
            fputc(*byte, out);
    }
}

void tutti_svg_begin(FILE *out, double width, double height, const char *title)
{
    fprintf(out,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%.0f' height='%.0f' viewBox='0 0 %.0f %.0f' "
            "font-family='sans-serif' font-size='12'>\n<title>",
            width, height, width, height);
    write_escaped(out, title);
    fputs("</title>\n<rect width='100%' height='100%' fill='white'/>\n", out);
}

void tutti_svg_end(FILE *out)
{
    fputs("</svg>\n", out);
}

void tutti_svg_write_text(FILE *out, double x, double y, const char *attributes, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    fprintf(out, "<text x='%.1f' y='%.1f' %s>", x, y, attributes);
    write_escaped(out, text);
    fputs("</text>\n", out);
}

const char *tutti_svg_get_colour(int index)
{
    /* Okabe and Ito's palette */
    static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                          "#e69f00", "#56b4e9", "#000000", "#f0e442"};
    return colours[tutti_modulo(index, TUTTI_COUNT(colours))];
}
