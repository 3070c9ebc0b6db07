/* Finds a matrix-vector code by name, and derives its block counts from the storage and the size of the matrix. */
#include "coded/math/scheme.h"

#include <math.h>
#include <string.h>

constexpr int MAX_SOURCES = 4096;
constexpr int MIN_CHUNK_BYTES = 64 << 10;

const tutti_scheme tutti_schemes[] = {
    {"mds", tutti_build_mds, .partitioning = TUTTI_PARTITION_COARSE},
    {"lt", tutti_build_lt, TUTTI_PARTITION_FINE, .margin = 0.2},
    {"raptor", tutti_build_raptor, TUTTI_PARTITION_FINE, .margin = 0.05},
    {"lt-feedback", tutti_build_lt_feedback, .partitioning = TUTTI_PARTITION_FINE},
    {"walsh", tutti_build_walsh, .partitioning = TUTTI_PARTITION_COARSE},
    {"none", tutti_build_none, TUTTI_PARTITION_PLAIN, .has_only_copies = true},
    {"replicate", tutti_build_replicate, TUTTI_PARTITION_REPLICATED, .has_only_copies = true},
    {"steal", tutti_build_steal, TUTTI_PARTITION_COARSE, .has_only_copies = true},
};
const int tutti_scheme_count = TUTTI_COUNT(tutti_schemes);

tutti_status tutti_scheme_find(const char *name, tutti_element element, const tutti_scheme **scheme, tutti_error *error)
{
    if (!name) name = element == TUTTI_GF65536 ? "walsh" : "mds";
    for (int i = 0; i < tutti_scheme_count; i++) {
        *scheme = &tutti_schemes[i];
        if (strcasecmp(name, (*scheme)->name) != 0) continue;

        if ((*scheme)->build == tutti_build_walsh && element != TUTTI_GF65536)
            return tutti_fail(error, TUTTI_INVALID,
                              "the code 'walsh' works only over GF(2^16); use 'mds' for other numbers");
        return TUTTI_OK;
    }

    tutti_error_set(error, "'%.40s' is no code for matrix-vector products; choose from", name);
    for (int i = 0; error && i < tutti_scheme_count; i++)
        tutti_error_set(error, "%s%s %s", error->message, i ? "," : "", tutti_schemes[i].name);
    return TUTTI_INVALID;
}

/* Returns the ideal number of sources for each worker. Smaller chunks make use of more partial work, but each is a
 * message, and the cost of an MDS code grows with their number. Fountain codes need many sources. */
static double get_ideal_share(const tutti_scheme *scheme, const tutti_matrix *shape, int worker_count)
{
    if (scheme->partitioning == TUTTI_PARTITION_FINE) return fmin(1000, (double)shape->rows) / worker_count;

    double bytes = (double)shape->rows * (double)shape->columns * (double)tutti_element_get_bytes(shape->element);
    return fmin(fmin(12, 384.0 / worker_count), bytes / worker_count / MIN_CHUNK_BYTES);
}

/* Selects `chunk_count` and `source_count`. Whole chunks round the storage down and pad the matrix. The score first
 * maximizes the spare workers, up to 4, then weighs those two losses against the distance from the ideal share. Leaves
 * `chunk_count` at zero if `storage` allows no redundant chunk. */
static void select_chunk_count(const tutti_scheme *scheme, const tutti_matrix *shape, double storage, tutti_code *code)
{
    int worker_count = code->worker_count;
    double ideal_share = fmax(1, get_ideal_share(scheme, shape, worker_count));
    double row_count = fmax(1, (double)shape->rows);
    double best_score = -INFINITY;
    for (int share = 1; share <= MAX(24, 1.25 * ideal_share) && share * worker_count <= MAX_SOURCES; share++) {
        int chunk_count = (int)(storage * share * TUTTI_STORAGE_SLACK);
        if (chunk_count <= share) continue;

        int source_count = share * worker_count;
        int spare_count = worker_count - (int)ceil(source_count * (1 + scheme->margin) / chunk_count);
        double used_storage = fmin((double)chunk_count / share, storage);
        double padding = ceil(row_count / source_count) * source_count / row_count;
        double score = MIN(spare_count, 4) * 100 + log(used_storage / padding) - 0.1 * fabs(log(share / ideal_share));
        if (score > best_score) {
            best_score = score;
            code->chunk_count = chunk_count;
            code->source_count = source_count;
        }
    }
}

static bool has_enough_storage(const tutti_scheme *scheme, double storage)
{
    if (scheme->partitioning == TUTTI_PARTITION_PLAIN) return storage >= 1;
    if (scheme->partitioning == TUTTI_PARTITION_REPLICATED) return storage >= 2;
    return storage > 1;
}

/* TUTTI_INACCURATE: `storage` is too small. */
static tutti_status partition_and_build(const tutti_scheme *scheme, const tutti_matrix *shape, double storage,
                                        tutti_code *code)
{
    if (!has_enough_storage(scheme, storage)) return TUTTI_INACCURATE;

    if (scheme->partitioning == TUTTI_PARTITION_REPLICATED) {
        code->chunk_count = 1;
        code->source_count = MAX(1, code->worker_count / (int)storage);
    } else if (scheme->partitioning == TUTTI_PARTITION_PLAIN || code->worker_count == 1) {
        code->chunk_count = 1;
        code->source_count = code->worker_count;
    } else {
        select_chunk_count(scheme, shape, storage, code);
        if (!code->chunk_count) return TUTTI_INACCURATE;
    }
    return code->worker_count == 1 ? tutti_build_none(code) : scheme->build(code);
}

static double get_default_storage(const tutti_scheme *scheme, int worker_count)
{
    if (scheme->partitioning == TUTTI_PARTITION_REPLICATED) return 2;
    return fmax(4.0 / 3, (1 + scheme->margin) * worker_count / MAX(1, worker_count - 1));
}

static double suggest_storage(const tutti_scheme *scheme, int worker_count, double rejected_storage)
{
    if (scheme->partitioning == TUTTI_PARTITION_PLAIN) return 1;

    double default_storage = get_default_storage(scheme, worker_count);
    return rejected_storage < default_storage ? default_storage : 1.5 * rejected_storage;
}

tutti_status tutti_scheme_build(const tutti_scheme *scheme, const tutti_matrix *shape, int worker_count, double storage,
                                tutti_code *code, tutti_error *error)
{
    *code = (tutti_code){.algebra = tutti_algebra_select(shape->element), .worker_count = worker_count};
    if (!storage) storage = get_default_storage(scheme, worker_count);
    if (isnan(storage) || storage > TUTTI_MAX_STORAGE)
        return tutti_fail(error, TUTTI_LIMIT, "a storage of %g is past the limit of %g", storage, TUTTI_MAX_STORAGE);

    tutti_status status = partition_and_build(scheme, shape, storage, code);
    if (!status) return TUTTI_OK;

    tutti_code_free(code);
    if (status == TUTTI_NO_MEMORY) return tutti_fail_memory(error);
    return tutti_fail(error, TUTTI_INVALID, "a storage of %g is too little for the code '%s'; try %.3g", storage,
                      scheme->name, suggest_storage(scheme, worker_count, storage));
}
