/* tutti matmul: the product of two matrices. */
#include "coded/file_product.h"
#include "coded/math/code.h"
#include "common/job.h"

tutti_command tutti_command_matmul;

enum { OPTION_SPLIT = 0x200, OPTION_STRAGGLERS };

typedef struct {
    tutti_file_product files;
    tutti_matmul_options options;
} command_options;

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    command_options *parsed = state->input;
    switch (key) {
    case ARGP_KEY_INIT: state->child_inputs[0] = &parsed->files; break;
    case OPTION_SPLIT: tutti_option_parse_split(state, text, parsed->options.split); break;
    case OPTION_STRAGGLERS:
        parsed->options.stragglers = tutti_option_parse_count(state, "stragglers", text, 0, TUTTI_MAX_WORKERS - 1);
        if (!parsed->options.stragglers) parsed->options.stragglers = TUTTI_NO_STRAGGLERS;
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static tutti_status multiply_files(tutti_team *team, const tutti_file_product *job, void *context, tutti_error *error)
{
    tutti_matmul_options *options = context;
    if (job->a.sparse.row_starts)
        return tutti_file_product_apply(team, job, &(tutti_operator_options){.tolerance = job->tolerance}, error);
    options->code = job->code;
    options->tolerance = job->tolerance;
    return tutti_matmul(team, &job->a.matrix, &job->b.matrix, job->c.matrix.data, options, error);
}

int tutti_command_matmul(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"split", OPTION_SPLIT, "a,p,b", 0, "Cut A into a x p blocks and B into p x b (default: the fastest that fits)",
         0},
        {"stragglers", OPTION_STRAGGLERS, "S", 0,
         "Survive S stalled workers (default: 1, or as many as --split allows)", 0},
        {},
    };
    const struct argp parser = {
        .options = options,
        .parser = parse_option,
        .children = (const struct argp_child[]){{.argp = &tutti_file_product_parser}, {}},
        .args_doc = "A B -o C",
        .doc = "Compute C = A B from whichever workers answer first. Files are .npy or Matrix Market. Rank 0 reads, "
               "decodes and writes; the other ranks are the workers.\v"
               "Codes, their splits and the replies that they need:\n"
               "  khatri-rao  a,1,b  ab; stable at any size; the default when p is 1\n"
               "  entangled   a,p,b  abp + p - 1; the default otherwise\n"
               "  polynomial  a,1,b  ab\n"
               "  matdot      1,p,1  2p - 1\n"
               "  polydot     a,p,b  ab(2p - 1)\n"
               "  product     a,1,b  ab or more, by the pattern\n"
               "  packed      a,p,b  ab; for small integers that are not negative\n"
               "  none        a,p,b  all abp\n\n"
               "Example:\n  mpiexec -n 11 tutti matmul A.npy B.npy -o C.npy --stragglers 2",
    };

    command_options parsed = {};
    tutti_job_begin(&parser, argc, argv, &parsed);
    parsed.files.allows_sparse = !parsed.files.code && !parsed.options.split[0] && !parsed.options.stragglers;
    return tutti_file_product_run(&parsed.files, multiply_files, &parsed.options);
}
