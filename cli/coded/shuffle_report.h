/* The names of routes in the subcommands, and the report of a shuffle's traffic. */
#pragma once

#include <argp.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <tutti/shuffle.h>

static inline const char *tutti_route_get_name(tutti_route route)
{
    return (const char *[]){"auto", "none", "xor", "server"}[route];
}

/* For parsers. An unknown name ends the job. */
static inline tutti_route tutti_option_parse_route(struct argp_state *state, const char *option, const char *text)
{
    for (tutti_route route = TUTTI_ROUTE_AUTO; route <= TUTTI_ROUTE_XOR; route++)
        if (!strcasecmp(text, tutti_route_get_name(route))) return route;
    argp_error(state, "--%s takes auto, xor or none, not '%.60s'", option, text);
    return TUTTI_ROUTE_AUTO;
}

static inline void tutti_shuffle_report_print(FILE *stream, const tutti_shuffle_report *report)
{
    const struct {
        const char *name, *meaning;
        uint64_t bytes;
    } lines[] = {
        {"total", "all that the reducers want", report->total_bytes},
        {"missing", "what replication leaves to move", report->missing_bytes},
        {"multicast", "what XOR leaves of that, each packet counted once", report->multicast_bytes},
        {"on the wire", "each packet counted at every hop", report->wire_bytes},
        {"most received", "by one rank", report->most_received_bytes},
    };
    fprintf(stream, "Shuffle with code %s took %.4f s\n", tutti_route_get_name(report->route), report->seconds);
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++)
        fprintf(stream, "  %-13s %14" PRIu64 " bytes  %s\n", lines[i].name, lines[i].bytes, lines[i].meaning);
}
