/* A reducer's part of a unified product. A block's level is the number of reducers that hold it. For each level j,
 * groups of j + 1 reducers exchange blocks as in coded MapReduce, the highest level first, until each has enough. */
#include "coded/math/shuffle/subsets.h"
#include "coded/runtime/shuffle/shuffle.h"
#include "coded/runtime/shuffle/unified.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

constexpr int LEVEL_COUNT = TUTTI_MAX_UNIFIED_COPIES + 1;

/* Blocks are indexed by descending level, then by the set of reducers that holds them. */
typedef struct {
    int first_index, blocks_per_set;
    int fetch_count; /* for each reducer, divided evenly over the sets that it is not in */
} block_level;

typedef struct {
    const tutti_worker_command *command;
    const tutti_reduce_request *request;
    tutti_peers peers; /* the reducers */
    block_level levels[LEVEL_COUNT];
    int index_to_block[TUTTI_MAX_UNIFIED_BLOCKS];
    bool is_available[TUTTI_MAX_UNIFIED_BLOCKS]; /* by index: this reducer holds the block or fetches it */
    tutti_replica_hash hashes[TUTTI_MAX_UNIFIED_BLOCKS];
    char *parts; /* by reducer and index: its columns of that block; most are never accessed */
} reducer_state;

static size_t get_first_column(const reducer_state *self, int rank)
{
    return tutti_partition_get_offset(self->command->width, self->peers.rank_count, rank);
}

static size_t get_row_bytes(const reducer_state *self, int rank)
{
    return (get_first_column(self, rank + 1) - get_first_column(self, rank)) *
           tutti_element_get_bytes(self->command->element);
}

static char *get_part(const reducer_state *self, int rank, int index)
{
    size_t row_count = self->command->row_count;
    size_t first_element = get_first_column(self, rank) * row_count * self->request->scheme.block_count;
    char *rank_parts =
        tutti_elements_get_address(tutti_algebra_select(self->command->element), self->parts, first_element);
    return rank_parts + index * row_count * get_row_bytes(self, rank);
}

/* With more reducers than the scheme requires, all blocks are fetched, which improves the conditioning. */
static void compute_levels(reducer_state *self)
{
    const tutti_unified *scheme = &self->request->scheme;
    int reducer_count = self->peers.rank_count;
    int local_count = tutti_binomial(scheme->worker_count - 1, scheme->copy_count - 1);
    int missing_count =
        reducer_count > scheme->reducer_count ? scheme->block_count : MAX(scheme->source_count - local_count, 0);

    int first_index = 0;
    for (int level = scheme->copy_count; level >= 0; level--) {
        int blocks_per_set = tutti_binomial(scheme->worker_count - reducer_count, scheme->copy_count - level);
        int fetch_count = 0;
        if (level > 0) fetch_count = MIN(missing_count, tutti_binomial(reducer_count - 1, level) * blocks_per_set);

        self->levels[level] = (block_level){first_index, blocks_per_set, fetch_count};
        first_index += tutti_binomial(reducer_count, level) * blocks_per_set;
        missing_count -= fetch_count;
    }
}

static void split_columns(reducer_state *self, const char *chunk, int index)
{
    const tutti_worker_command *command = self->command;
    for (int rank = 0; rank < self->peers.rank_count; rank++) {
        char *part = get_part(self, rank, index);
        size_t bytes = get_row_bytes(self, rank);
        size_t first = get_first_column(self, rank);
        for (size_t row = 0; bytes && row < command->row_count; row++)
            memcpy(
                part + row * bytes,
                tutti_elements_get_address(tutti_algebra_select(command->element), chunk, row * command->width + first),
                bytes);
    }
}

/* Writes the ranks of those of a block's `workers` that are reducers to `ranks`. Returns their count, the block's
 * level. */
static int find_reducer_ranks(const reducer_state *self, const int *workers, int *ranks)
{
    int count = 0;
    for (int i = 0; i < self->request->scheme.copy_count; i++) {
        int rank = tutti_subset_find(self->request->reducers, self->peers.rank_count, workers[i]);
        if (rank < 0) continue;
        ranks[count] = rank;
        count++;
    }
    return count;
}

/* Assigns an index to every block, and copies the retained results from `chunk` on into `parts`. Returns the bytes of
 * this reducer's own columns among them. */
static uint64_t index_blocks(reducer_state *self, const char *chunk)
{
    const tutti_unified *scheme = &self->request->scheme;
    size_t chunk_bytes =
        self->command->row_count * self->command->width * tutti_element_get_bytes(self->command->element);
    int set_block_counts[TUTTI_MAX_UNIFIED_BLOCKS] = {}; /* by the first index of the set */
    uint64_t local_bytes = 0;

    int workers[TUTTI_MAX_UNIFIED_COPIES];
    tutti_subset_init(workers, scheme->copy_count);
    for (int block = 0; block < scheme->block_count; block++) {
        int set[TUTTI_MAX_UNIFIED_COPIES];
        int set_size = find_reducer_ranks(self, workers, set);
        tutti_subset_advance(workers, scheme->copy_count, scheme->worker_count);

        const block_level *level = &self->levels[set_size];
        int set_start = level->first_index + tutti_subset_get_index(set, set_size, -1) * level->blocks_per_set;
        int index = set_start + set_block_counts[set_start];
        set_block_counts[set_start]++;
        self->index_to_block[index] = block;
        if (tutti_subset_find(set, set_size, self->peers.rank) < 0) continue;

        self->is_available[index] = true;
        self->hashes[block] = tutti_replica_hash_create(XXH3_64bits(chunk, chunk_bytes));
        split_columns(self, chunk, index);
        chunk += chunk_bytes;
        local_bytes += self->command->row_count * get_row_bytes(self, self->peers.rank);
    }
    return local_bytes;
}

/* A tutti_group_terms_function that also marks the blocks that this reducer fetches as available. */
static void get_group_terms(void *context, const int *members, int group_size, tutti_term *terms)
{
    reducer_state *self = context;
    int set_size = group_size - 1;
    const block_level *level = &self->levels[set_size];
    int set_count = tutti_binomial(self->peers.rank_count - 1, set_size);

    for (int k = 0; k < group_size; k++) {
        int others[LEVEL_COUNT]; /* numbered as if member k did not exist */
        for (int i = 0; i < set_size; i++) others[i] = i < k ? members[i] : members[i + 1] - 1;
        int set = tutti_subset_get_index(others, set_size, -1);
        int block_count = tutti_partition_get_offset(level->fetch_count, set_count, set + 1) -
                          tutti_partition_get_offset(level->fetch_count, set_count, set);
        int index = level->first_index + tutti_subset_get_index(members, group_size, k) * level->blocks_per_set;

        terms[k].data = get_part(self, members[k], index);
        terms[k].bytes = block_count * self->command->row_count * get_row_bytes(self, members[k]);
        if (members[k] != self->peers.rank) continue;
        for (int i = 0; i < block_count; i++) self->is_available[index + i] = true;
    }
}

static void plan_route(void *context, tutti_route route, tutti_multicast_plan *plan)
{
    const reducer_state *self = context;
    for (int j = self->request->scheme.copy_count; j >= 1; j--)
        if (self->levels[j].fetch_count) tutti_multicast_plan_add_groups(plan, route, j + 1, get_group_terms, context);
}

/* Different CPUs may round differently. Both copies of a block are then valid, but they do not cancel in an XOR, so a
 * hash mismatch forces the plain route. */
static tutti_status exchange_blocks(reducer_state *self, const char *retained_results, tutti_shuffle_report *report,
                                    tutti_error *error)
{
    tutti_shuffle shuffle = {plan_route, self, self->request->route, TUTTI_ROUTE_XOR, .start = tutti_now()};
    compute_levels(self);
    shuffle.local_bytes = index_blocks(self, retained_results);

    if (tutti_peers_find_mismatch(&self->peers, self->hashes, self->request->scheme.block_count) >= 0)
        shuffle.route = TUTTI_ROUTE_PLAIN;
    return tutti_shuffle_run(&self->peers, &shuffle, report, error);
}

static tutti_status decode_sources(const reducer_state *self, char *sources, size_t source_bytes, double *gain)
{
    const tutti_unified *scheme = &self->request->scheme;
    if (!source_bytes) return TUTTI_OK;
    bool is_floating = !tutti_element_is_exact(self->command->element);
    size_t length =
        source_bytes / tutti_element_get_bytes(self->command->element) + (is_floating ? TUTTI_NOISE_COLUMNS : 0);

    tutti_code code;
    tutti_decoder decoder = {};
    tutti_status status = tutti_unified_build_code(scheme, tutti_algebra_select(self->command->element), &code);
    if (!status) status = tutti_decoder_init(&decoder, &code, length, self->request->tolerance);

    for (int index = 0; !status && index < scheme->block_count; index++) {
        if (!self->is_available[index]) continue;
        tutti_decoder_add(&decoder, self->index_to_block[index], nullptr);
        int row = tutti_decoder_find_row(&decoder, self->index_to_block[index]);
        memcpy(tutti_decoder_get_row(&decoder, row), get_part(self, self->peers.rank, index), source_bytes);
        if (is_floating) tutti_noise_add(&decoder, row, self->index_to_block[index], 1);
    }

    if (!status) status = tutti_decoder_solve(&decoder);
    for (int source = 0; !status && source < scheme->source_count; source++) {
        memcpy(sources + source * source_bytes, tutti_decoder_get_row(&decoder, source), source_bytes);
        if (is_floating) *gain = fmax(*gain, tutti_noise_get_gain(&decoder, source, 1));
    }

    tutti_decoder_free(&decoder);
    tutti_code_free(&code);
    return status;
}

/* Collective over the reducers only, so a straggler cannot delay it. */
static tutti_status create_reducer_peers(reducer_state *self, MPI_Comm team_comm, tutti_error *error)
{
    int ranks[TUTTI_MAX_WORKERS];
    for (int i = 0; i < self->request->reducer_count; i++) ranks[i] = self->request->reducers[i] + 1;

    MPI_Group team_group, reducer_group;
    MPI_Comm comm;
    MPI_Comm_group(team_comm, &team_group);
    MPI_Group_incl(team_group, self->request->reducer_count, ranks, &reducer_group);
    MPI_Comm_create_group(team_comm, reducer_group, 0, &comm);

    tutti_status status = tutti_peers_create(&self->peers, comm, error);
    MPI_Comm_free(&comm);
    MPI_Group_free(&reducer_group);
    MPI_Group_free(&team_group);
    return status;
}

void tutti_unified_reduce(MPI_Comm team_comm, const tutti_worker_command *command, const char *retained_results)
{
    reducer_state self = {.command = command, .request = (const tutti_reduce_request *)(command + 1)};
    const tutti_unified *scheme = &self.request->scheme;
    tutti_error error;
    tutti_status status = create_reducer_peers(&self, team_comm, &error);

    tutti_reducer_reply header = {.reply = {command->product, TUTTI_CHUNK_REDUCED}};
    size_t source_bytes = command->row_count * get_row_bytes(&self, self.peers.rank);
    size_t word_count = howmany(sizeof header + scheme->source_count * source_bytes, TUTTI_WORD_BYTES);
    tutti_reducer_reply *reply = tutti_allocate(word_count, TUTTI_WORD_BYTES);
    self.parts = tutti_elements_allocate(tutti_algebra_select(command->element),
                                         scheme->block_count * command->row_count, command->width);
    bool has_memory = reply && self.parts;

    if (!status) status = tutti_status_agree(self.peers.comm, has_memory ? TUTTI_OK : TUTTI_NO_MEMORY, nullptr);
    if (!status && has_memory) status = exchange_blocks(&self, retained_results, &header.report, &error);
    if (!status && has_memory) status = decode_sources(&self, (char *)(reply + 1), source_bytes, &header.gain);
    free(self.parts);
    tutti_peers_free(&self.peers);

    header.status = status;
    if (status) word_count = sizeof header / TUTTI_WORD_BYTES;
    if (reply) *reply = header;
    MPI_Send(reply ? reply : &header, word_count, MPI_UINT64_T, 0, TUTTI_TAG_REPLY, team_comm);
    free(reply);
}
