/* Writing all ranks' counters as one Matrix Market file. Rank 0 holds one row at a time. */
#include "profile/format.h"
#include "profile/record.h"
#include "util/atomic_file.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    uint64_t destination, bytes, message_count;
} row_entry;

constexpr int WORDS_PER_ENTRY = sizeof(row_entry) / sizeof(uint64_t);

typedef enum { MESSAGE_COMMENTS, BYTE_ENTRIES } file_section;

/* Returns the number of entries. */
static int fill_local_row(const tutti_context *world, row_entry *row)
{
    int count = 0;
    for (int destination = 0; destination < world->rank_count; destination++) {
        const tutti_peer_counters *peer = &tutti_peer_traffic[destination];
        if (destination != world->rank && peer->messages)
            row[count++] = (row_entry){destination, peer->bytes, peer->messages};
    }
    return count;
}

/* Returns the number of entries. */
static int receive_row(const tutti_context *world, MPI_Comm comm, int source, row_entry *row)
{
    MPI_Status status;
    int word_count;
    PMPI_Recv(row, WORDS_PER_ENTRY * world->rank_count, MPI_UINT64_T, source, 0, comm, &status);
    PMPI_Get_count(&status, MPI_UINT64_T, &word_count);
    return word_count / WORDS_PER_ENTRY;
}

/* Collective. `out` is null on all ranks but 0. */
static void write_section(const tutti_context *world, MPI_Comm comm, row_entry *row, file_section section, FILE *out)
{
    int entry_count = fill_local_row(world, row);
    if (!out) {
        PMPI_Ssend(row, WORDS_PER_ENTRY * entry_count, MPI_UINT64_T, 0, 0, comm);
        return;
    }

    const char *prefix = section == MESSAGE_COMMENTS ? "% " TUTTI_TRAFFIC_MESSAGES " " : "";
    for (int source = 0; source < world->rank_count; source++) {
        if (source > 0) entry_count = receive_row(world, comm, source, row);
        for (int i = 0; i < entry_count; i++) {
            uint64_t value = section == MESSAGE_COMMENTS ? row[i].message_count : row[i].bytes;
            fprintf(out, "%s%d %" PRIu64 " %" PRIu64 "\n", prefix, source + 1, row[i].destination + 1, value);
        }
    }
}

void tutti_record_write_header(const tutti_context *world, uint64_t total_bytes, FILE *out)
{
    fprintf(out,
            "%%%%MatrixMarket matrix coordinate integer general\n%% " TUTTI_TRAFFIC_MARK " %d\n"
            "%% Each entry is the bytes that rank ROW - 1 sent to rank COLUMN - 1.\n"
            "%% " TUTTI_TRAFFIC_TOTAL " %" PRIu64 "\n",
            TUTTI_TRAFFIC_VERSION, total_bytes);
    for (int rank = 0; rank < world->rank_count; rank++)
        fprintf(out, "%% " TUTTI_TRAFFIC_HOST " %d %s\n", rank + 1,
                world->cluster.vertices[world->vertex_of_rank[rank]].name);
}

static void write_matrix(const tutti_context *world, MPI_Comm comm, row_entry *row, FILE *out)
{
    enum { ENTRIES, BYTES, SUM_COUNT };
    uint64_t local[SUM_COUNT] = {[ENTRIES] = fill_local_row(world, row)}, total[SUM_COUNT] = {};
    for (uint64_t i = 0; i < local[ENTRIES]; i++) local[BYTES] += row[i].bytes;
    PMPI_Reduce(local, total, SUM_COUNT, MPI_UINT64_T, MPI_SUM, 0, comm);

    if (out) tutti_record_write_header(world, total[BYTES], out);
    write_section(world, comm, row, MESSAGE_COMMENTS, out);

    if (out) fprintf(out, "%d %d %" PRIu64 "\n", world->rank_count, world->rank_count, total[ENTRIES]);
    write_section(world, comm, row, BYTE_ENTRIES, out);
}

tutti_status tutti_record_write(const tutti_context *world, MPI_Comm comm, const char *path, tutti_error *error)
{
    tutti_output output = {};
    row_entry *row = tutti_allocate(world->rank_count, sizeof *row);
    tutti_status status = row ? TUTTI_OK : tutti_fail_memory(error);
    if (!status && world->rank == 0) status = tutti_output_open(&output, path, error);
    status = tutti_status_agree(comm, status, error);

    if (!status && row) write_matrix(world, comm, row, output.file);
    if (output.file) status = tutti_output_close(&output, status, error);
    free(row);
    return world->rank == 0 ? status : TUTTI_OK;
}
