/* tutti matvec: a matrix times a vector, or a block of vectors. */
#include "coded/file_product.h"
#include "coded/math/scheme.h"
#include "coded/shuffle_report.h"
#include "common/job.h"

tutti_command tutti_command_matvec;

enum { OPTION_STORAGE = 0x200, OPTION_WAIT_FOR, OPTION_SHUFFLE };

typedef struct {
    tutti_file_product files;
    double storage;
    int wait_for;
    tutti_route route;
} command_options;

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    command_options *parsed = state->input;
    switch (key) {
    case ARGP_KEY_INIT: state->child_inputs[0] = &parsed->files; break;
    case OPTION_STORAGE: parsed->storage = tutti_option_parse_number(state, "storage", text); break;
    case OPTION_WAIT_FOR: parsed->wait_for = tutti_option_parse_count(state, "wait-for", text, 1, INT_MAX); break;
    case OPTION_SHUFFLE: parsed->route = tutti_option_parse_route(state, "shuffle", text); break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static tutti_status multiply_files(tutti_team *team, const tutti_file_product *job, void *context, tutti_error *error)
{
    const command_options *parsed = context;
    tutti_operator_options options = {job->code, parsed->storage, job->tolerance, parsed->wait_for, parsed->route};
    tutti_status status = tutti_file_product_apply(team, job, &options, error);
    const tutti_shuffle_report *shuffle = &tutti_team_progress(team)->shuffle;
    if (!status && shuffle->route && !job->is_quiet) tutti_shuffle_report_print(stderr, shuffle);
    return status;
}

/* `code` may be nullptr, for the default. */
static bool supports_sparse(const char *code)
{
    if (!code) return true;

    const tutti_scheme *scheme;
    tutti_status status = tutti_scheme_find(code, TUTTI_REAL, &scheme, nullptr);
    return !status && scheme->has_only_copies;
}

int tutti_command_matvec(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"storage", OPTION_STORAGE, "FACTOR", 0,
         "Store this multiple of the size of A on the workers (default: 1.33, or enough to survive one stalled worker; "
         "2 if A is sparse)",
         0},
        {"wait-for", OPTION_WAIT_FOR, "Q", 0,
         "With the code 'unified', let the first Q workers decode (default: all but one)", 0},
        {"shuffle", OPTION_SHUFFLE, "CODE", 0,
         "With the code 'unified', shuffle with 'xor' (the default), with 'none', or with 'auto' for whichever suits "
         "the cluster",
         0},
        {},
    };
    const struct argp parser = {
        .options = options,
        .parser = parse_option,
        .children = (const struct argp_child[]){{.argp = &tutti_file_product_parser}, {}},
        .args_doc = "A X -o Y",
        .doc =
            "Compute Y = A X from whichever workers answer first. X is a vector, or has one in each column. Files are "
            ".npy or Matrix Market. Rank 0 reads, decodes and writes; the other ranks are the workers.\v"
            "Codes:\n"
            "  mds          systematic with Gaussian parity; the default\n"
            "  lt           fountain code, decoded by peeling\n"
            "  raptor       fountain code with a precode and inactivation\n"
            "  lt-feedback  systematic fountain code that skips and requests blocks\n"
            "  walsh        Reed-Solomon, for products over GF(2^16) of uint16 files\n"
            "  unified      MDS and copies; the first Q workers decode the vectors\n"
            "  steal        spare copies of chunks; the default for a sparse A\n"
            "  none, replicate   baselines without a code\n\n"
            "Example:\n  mpiexec -n 13 tutti matvec A.npy x.npy -o y.npy --stall 3,4:10",
    };

    command_options parsed = {.route = TUTTI_ROUTE_XOR};
    tutti_job_begin(&parser, argc, argv, &parsed);
    parsed.files.allows_sparse = supports_sparse(parsed.files.code);

    tutti_error error;
    bool needs_topology = parsed.files.code && !strcasecmp(parsed.files.code, "unified");
    tutti_status status = needs_topology ? tutti_start(&error) : TUTTI_OK;
    if (status) return tutti_job_end(status, &error);
    return tutti_file_product_run(&parsed.files, multiply_files, &parsed);
}
