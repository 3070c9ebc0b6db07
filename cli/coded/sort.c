/* tutti sort: a sample sort as a MapReduce job. Map partitions records into key ranges, and reduce sorts one range. */
#include "coded/file_product.h"
#include "coded/parallel_output.h"
#include "coded/records.h"
#include "coded/runtime/sort/radix_sort.h"
#include "coded/runtime/sort/splitters.h"
#include "coded/shuffle_report.h"
#include "common/job.h"
#include "util/random.h"

#include <sys/mman.h>
#include <tutti/tutti.h>

enum { OPTION_LINES = 0x100, OPTION_RECORD_BYTES, OPTION_KEY };

/* The defaults are those of the sort benchmark. */
constexpr size_t DEFAULT_RECORD_BYTES = 100;
constexpr size_t DEFAULT_KEY_BYTES = 10;

constexpr size_t READ_BYTES = 256 * TUTTI_KIB;
constexpr size_t SAMPLE_READ_BYTES = 2048;

typedef struct {
    const char *input_path, *output_path;
    tutti_record_format format;
    bool sorts_lines, is_quiet;
    int replicas;
    tutti_route route;
    int rank, rank_count;
    tutti_record_file input;
    tutti_parallel_output output;
    tutti_splitters splitters;
    uint64_t sorted_count; /* records, on rank 0 */
} sort_state;

static void parse_key(struct argp_state *parser, char *text, tutti_record_format *format)
{
    char *separator = strpbrk(text, ":,");
    if (separator) {
        *separator = 0;
        format->key_offset = tutti_option_parse_count(parser, "key's offset", text, 0, INT_MAX);
    }
    format->key_bytes = tutti_option_parse_count(parser, "key's length", separator ? separator + 1 : text, 1, INT_MAX);
}

static void complete_format(struct argp_state *parser, sort_state *sort)
{
    tutti_record_format *format = &sort->format;
    if (sort->sorts_lines && (format->record_bytes || format->key_bytes))
        argp_error(parser, "--lines sorts whole lines, and takes neither --record-bytes nor --key");
    if (sort->sorts_lines) return;

    format->may_span_lines = format->record_bytes > 0;
    if (!format->record_bytes) format->record_bytes = DEFAULT_RECORD_BYTES;
    if (!format->key_bytes) format->key_bytes = MIN(DEFAULT_KEY_BYTES, format->record_bytes);
    if (format->key_offset + format->key_bytes > format->record_bytes)
        argp_error(parser, "a key of %zu bytes at offset %zu does not fit in a record of %zu bytes", format->key_bytes,
                   format->key_offset, format->record_bytes);
}

static error_t parse_option(int key, char *text, struct argp_state *parser)
{
    sort_state *sort = parser->input;
    switch (key) {
    case 'o': sort->output_path = text; break;
    case 'q': sort->is_quiet = true; break;
    case 'r': sort->replicas = tutti_option_parse_count(parser, "replicas", text, 1, INT_MAX); break;
    case 'c': sort->route = tutti_option_parse_route(parser, "code", text); break;
    case OPTION_LINES: sort->sorts_lines = true; break;
    case OPTION_KEY: parse_key(parser, text, &sort->format); break;
    case OPTION_RECORD_BYTES:
        sort->format.record_bytes = tutti_option_parse_count(parser, "record-bytes", text, 1, INT_MAX);
        break;
    case ARGP_KEY_ARG:
        if (sort->input_path) argp_error(parser, "only one input can be sorted");
        sort->input_path = text;
        break;
    case ARGP_KEY_END:
        if (!sort->input_path || !sort->output_path) argp_error(parser, "an input and -o OUT are needed");
        if (sort->output_path && tutti_report_would_corrupt_output(sort->output_path)) sort->is_quiet = true;
        complete_format(parser, sort);
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_option options[] = {
    {"output", 'o', "OUT", 0, "Write the result to this file, which may be the input, or with '-' to standard output",
     0},
    {"lines", OPTION_LINES, nullptr, 0, "Sort lines of text, in the order of LC_ALL=C sort", 0},
    {"record-bytes", OPTION_RECORD_BYTES, "N", 0, "Sort records of N bytes (default: 100)", 0},
    {"key", OPTION_KEY, "[OFFSET:]N", 0, "Sort by N bytes of a record, from OFFSET on (default: 0:10)", 0},
    {"replicas", 'r', "R", 0, "Read each record on R ranks, so that fewer have to move (default: 1)", 0},
    {"code", 'c', "CODE", 0,
     "Shuffle with 'xor', with 'none', or with 'auto' for whichever suits the cluster (default: auto)", 0},
    {"quiet", 'q', nullptr, 0, "Do not report what the shuffle moved", 0},
    {},
};

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "IN -o OUT",
    .doc = "Sort lines, or records of one size, as unsigned bytes and in memory. Records with equal keys keep their "
           "order. Every rank must be able to read IN.\vExamples:\n"
           "  mpiexec -n 8 tutti sort --lines in.txt -o out.txt\n"
           "  mpiexec -n 8 tutti sort in.dat -o out.dat --replicas 4",
};

static tutti_status open_input(sort_state *sort, tutti_error *error)
{
    tutti_status status = tutti_record_file_open(&sort->input, sort->input_path, sort->format, error);
    uint64_t bytes = sort->input.bytes;
    MPI_Bcast(&bytes, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    if (!status && bytes != sort->input.bytes)
        status = tutti_fail(error, TUTTI_INVALID, "%s has one length on rank 0 and another on rank %d",
                            sort->input_path, sort->rank);
    return tutti_status_agree(MPI_COMM_WORLD, status, error);
}

/* Samples consecutive records, with one read. Their offset in the stretch varies, so that a periodic input cannot alias
 * with them. */
static tutti_status sample_stretch(const sort_state *sort, size_t stretch, tutti_error *error)
{
    size_t first = tutti_partition_get_offset(sort->input.bytes, sort->splitters.stretch_count, stretch);
    size_t end = tutti_partition_get_offset(sort->input.bytes, sort->splitters.stretch_count, stretch + 1);
    if (end - first > SAMPLE_READ_BYTES)
        first += tutti_random_next(&(tutti_random){stretch}) % (end - first - SAMPLE_READ_BYTES);

    tutti_record_reader reader = tutti_record_reader_create(&sort->input, first, end, SAMPLE_READ_BYTES);
    tutti_status status = TUTTI_OK;
    tutti_record record;
    for (size_t i = 0; i < TUTTI_STRETCH_SAMPLES && tutti_record_reader_read(&reader, &record, &status, error); i++)
        tutti_splitters_add_sample(&sort->splitters, stretch * TUTTI_STRETCH_SAMPLES + i, record);
    tutti_record_reader_free(&reader);
    return status;
}

static tutti_status choose_splitters(sort_state *sort, tutti_error *error)
{
    tutti_status status = tutti_splitters_begin(&sort->splitters, sort->format, sort->rank_count, error);
    size_t stretch_count = sort->splitters.stretch_count / sort->rank_count;
    for (size_t i = 0; !status && i < stretch_count; i++)
        status = sample_stretch(sort, sort->rank * stretch_count + i, error);
    return tutti_splitters_choose(&sort->splitters, MPI_COMM_WORLD, status, error);
}

static tutti_status map_records(void *context, int batch, int batch_count, tutti_emitter *emitter, tutti_error *error)
{
    const sort_state *sort = context;
    size_t first = tutti_partition_get_offset(sort->input.bytes, batch_count, batch);
    size_t end = tutti_partition_get_offset(sort->input.bytes, batch_count, batch + 1);
    tutti_record_reader reader = tutti_record_reader_create(&sort->input, first, end, READ_BYTES);

    tutti_status status = TUTTI_OK;
    tutti_record record;
    while (tutti_record_reader_read(&reader, &record, &status, error))
        tutti_emit_bytes(emitter, tutti_splitters_find_rank(&sort->splitters, record), record.data, record.bytes);

    tutti_record_reader_free(&reader);
    return status;
}

/* One rank's records, in order. */
typedef struct {
    const tutti_record_format *format;
    tutti_sort_entry *entries;
    size_t count, bytes;
    size_t next_index;   /* the entry after the one that is being written */
    const char *pending; /* the unwritten part of the current record */
    size_t pending_bytes;
} sorted_range;

static size_t read_sorted_block(void *context, char *block)
{
    sorted_range *range = context;
    size_t block_bytes = 0;
    while (block_bytes < TUTTI_OUTPUT_BLOCK_BYTES && (range->pending_bytes || range->next_index < range->count)) {
        if (!range->pending_bytes) {
            tutti_sort_prefetch(range->entries, range->count, range->next_index);
            range->pending = range->entries[range->next_index].record;
            range->pending_bytes = tutti_record_get_bytes(range->format, range->pending);
            range->next_index++;
        }

        size_t bytes = MIN(range->pending_bytes, TUTTI_OUTPUT_BLOCK_BYTES - block_bytes);
        memcpy(block + block_bytes, range->pending, bytes);
        block_bytes += bytes;
        range->pending += bytes;
        range->pending_bytes -= bytes;
    }
    return block_bytes;
}

static tutti_status reduce_records(void *context, const tutti_bytes *parts, int batch_count, tutti_error *error)
{
    sort_state *sort = context;
    sorted_range range = {.format = &sort->format};
    for (int batch = 0; batch < batch_count; batch++) range.bytes += parts[batch].bytes;
    range.entries = tutti_radix_sort(range.format, parts, batch_count, &range.count);

    tutti_status status =
        tutti_status_agree(MPI_COMM_WORLD, range.entries ? TUTTI_OK : tutti_fail_memory(error), error);
    if (!status) status = tutti_parallel_output_write(&sort->output, range.bytes, read_sorted_block, &range, error);
    uint64_t count = range.count;
    MPI_Reduce(&count, &sort->sorted_count, 1, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    free(range.entries);
    return status;
}

/* One rank has nothing to shuffle, so it sorts records in place in the page cache. That saves two copies, and the
 * page faults of as much memory as the input. */
static tutti_status sort_input(sort_state *sort, tutti_shuffle_report *report, tutti_error *error)
{
    char *records = nullptr;
    bool is_local = sort->rank_count == 1 && sort->replicas == 1 && !sort->sorts_lines;
    tutti_status status = is_local ? tutti_record_file_map(&sort->input, &records, error) : TUTTI_OK;
    if (records) {
        *report = (tutti_shuffle_report){.route = TUTTI_ROUTE_PLAIN, .total_bytes = sort->input.bytes};
        if (!status) status = reduce_records(sort, &(tutti_bytes){records, sort->input.bytes}, 1, error);
        munmap(records, sort->input.bytes);
        return status;
    }

    tutti_mapreduce_job job = {.replicas = sort->replicas,
                               .route = sort->route,
                               .context = sort,
                               .map = map_records,
                               .reduce_bytes = reduce_records};
    status = choose_splitters(sort, error);
    return status ? status : tutti_mapreduce(MPI_COMM_WORLD, &job, report, error);
}

static tutti_status run_sort(sort_state *sort, tutti_shuffle_report *report, tutti_error *error)
{
    tutti_status status = open_input(sort, error);
    if (!status) status = tutti_start(error);
    if (!status) status = tutti_parallel_output_open(&sort->output, sort->output_path, sort->input.bytes, error);
    if (!status) status = sort_input(sort, report, error);
    return tutti_parallel_output_close(&sort->output, status, error);
}

tutti_command tutti_command_sort;

int tutti_command_sort(int argc, char **argv)
{
    sort_state sort = {.replicas = 1};
    sort.rank = tutti_job_begin(&parser, argc, argv, &sort);
    MPI_Comm_size(MPI_COMM_WORLD, &sort.rank_count);

    tutti_error error;
    tutti_shuffle_report report = {};
    double start = tutti_now();
    tutti_status status = run_sort(&sort, &report, &error);
    if (!status && !sort.rank && !sort.is_quiet) {
        fprintf(stderr, "Sorted %" PRIu64 " %s in %.3f s (ranks: %d, replicas: %d)\n", sort.sorted_count,
                sort.sorts_lines ? "lines" : "records", tutti_now() - start, sort.rank_count, sort.replicas);
        tutti_shuffle_report_print(stderr, &report);
    }

    if (sort.input.descriptor >= 0) close(sort.input.descriptor);
    tutti_splitters_free(&sort.splitters);
    return tutti_job_end(status, &error);
}
