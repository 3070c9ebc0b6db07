/* The keys of learned traffic. */
#include "launch/learning.h"

#include "common/program.h"
#include "profile/format.h"
#include "topology/file_cache.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static uint64_t hash_arguments(const tutti_argument_list *list, uint64_t key)
{
    for (size_t i = 1; i < list->count; i++) key = XXH64(list->items[i], strlen(list->items[i]) + 1, key);
    return key;
}

static uint64_t compute_key(const tutti_launch_line *line, bool includes_arguments)
{
    uint64_t key = includes_arguments ? hash_arguments(&line->file_arguments, 1) : 0;
    for (size_t i = 0; i < line->segment_count; i++) {
        const tutti_argument_list *program = &line->segments[i].program;
        if (!program->count) continue;

        TUTTI_AUTO_FREE char *path = tutti_program_find(program->items[0]);
        TUTTI_AUTO_FREE char *real_path = path ? realpath(path, nullptr) : nullptr;
        const char *name = real_path ? real_path : program->items[0];
        key = XXH64(name, strlen(name) + 1, key);
        if (includes_arguments) key = hash_arguments(program, key);
    }
    return key;
}

void tutti_learning_add_option(const tutti_launch_line *line, tutti_argument_list *run_options)
{
    tutti_argument_list_add(run_options, "--learn=%016" PRIx64 ",%016" PRIx64, compute_key(line, true),
                            compute_key(line, false));
}

static bool load_traffic(uint64_t key, int rank_count, tutti_recording *traffic)
{
    TUTTI_AUTO_FREE char *text = tutti_file_cache_load(TUTTI_TRAFFIC_KIND, tutti_traffic_compute_key(key, rank_count));
    return text && !tutti_recording_parse(traffic, text, "the cache", nullptr) &&
           traffic->graph.rank_count == rank_count;
}

bool tutti_learning_load(const tutti_launch_line *line, int rank_count, tutti_recording *traffic)
{
    *traffic = (tutti_recording){};
    if (load_traffic(compute_key(line, true), rank_count, traffic)) return true;

    tutti_recording_free(traffic);
    *traffic = (tutti_recording){};
    return load_traffic(compute_key(line, false), rank_count, traffic);
}
