/* Writing SVG images. Callers print shapes directly, but must write all text with tutti_svg_write_text. */
#pragma once

#include <stdio.h>

/* Starts an image of `width` x `height` pixels, with a white background and 12-pixel sans-serif text. */
void tutti_svg_begin(FILE *out, double width, double height, const char *title);
void tutti_svg_end(FILE *out);

/* Formats, escapes and writes a line of text. `attributes` is trusted markup, such as "text-anchor='middle'". */
[[gnu::format(printf, 5, 6)]] void tutti_svg_write_text(FILE *out, double x, double y, const char *attributes,
                                                        const char *format, ...);

/* Returns a colour from a palette that colour-blind readers can distinguish. `index` wraps around. */
const char *tutti_svg_get_colour(int index);
