/* What `tutti matvec` and `tutti matmul` share: the files, injected stalls, progress and the report. */
#pragma once

#include "coded/array.h"

#include <argp.h>
#include <tutti/coded.h>

typedef struct {
    const char *inputs[2], *output, *code;
    double tolerance;
    double stall_seconds; /* of this rank */
    bool is_quiet;
    bool allows_sparse;  /* set by the command: it can multiply by a sparse A */
    tutti_array a, b, c; /* on rank 0, once read */
} tutti_file_product;

/* A child parser, whose input is a tutti_file_product. */
extern const struct argp tutti_file_product_parser;

/* For argp parsers. If `text` is not a number or is out of range, they end the job. */
double tutti_option_parse_number(struct argp_state *state, const char *option, const char *text);
int tutti_option_parse_count(struct argp_state *state, const char *option, const char *text, int min, int max);
void tutti_option_parse_split(struct argp_state *state, const char *text, int split[3]);

/* Returns whether a report would corrupt the output at `path`. Open MPI 5's mpiexec moves an unfinished line from
 * standard output to standard error when the rank writes there. */
bool tutti_report_would_corrupt_output(const char *path);

/* On rank 0: reads both inputs, converts them to a common element type, checks their shapes and allocates `c`. */
tutti_status tutti_file_product_read(tutti_file_product *job, tutti_error *error);
void tutti_file_product_free(tutti_file_product *job);

typedef tutti_status tutti_file_multiply(tutti_team *team, const tutti_file_product *job, void *context,
                                         tutti_error *error);

/* Computes C = A B through an operator, for a dense or a sparse A. */
tutti_status tutti_file_product_apply(tutti_team *team, const tutti_file_product *job,
                                      const tutti_operator_options *options, tutti_error *error);

/* Collective: reads, multiplies on rank 0, writes, reports, and ends MPI. Returns the exit code. Only that of rank 0
 * is meaningful, since other ranks may be lost. */
int tutti_file_product_run(tutti_file_product *job, tutti_file_multiply *multiply, void *context);
