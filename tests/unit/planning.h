/* Helpers for the tests of schedules and planners: layouts from text or from a seed, and all ranks' schedules. */
#pragma once

#include "algorithms/planners.h"
#include "schedule/verify.h"
#include "util/random.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* `call` passes `&error`, which this macro declares. */
#define assert_ok(call)                                                                                                \
    do {                                                                                                               \
        tutti_error error = {""};                                                                                      \
        if (call) fail_msg("%s", error.message);                                                                       \
    } while (0)

static inline tutti_layout parse_layout(const char *text, const char *placement)
{
    tutti_cluster cluster = {0};
    tutti_layout layout;
    int *vertices, rank_count;

    assert_ok(tutti_cluster_parse(&cluster, text, strlen(text), "test", &error));
    assert_ok(tutti_cluster_parse_placement(&cluster, placement, &vertices, &rank_count, &error));
    assert_ok(tutti_layout_create(&layout, &cluster, vertices, rank_count, &error));

    free(vertices);
    tutti_cluster_free(&cluster);
    return layout;
}

/* A tree of any depth with mixed rates and sometimes shallow buffers. Ranks are placed cyclically or at random. */
static inline tutti_layout create_random_layout_with(tutti_random *random, int host_count, int rank_count)
{
    static const double rates[] = {1e6, 1e7, 1e7, 4e7, 1e10};
    tutti_cluster cluster = {0};
    int switch_count = 1 + tutti_random_below(random, 5);
    int *vertices = calloc(rank_count, sizeof(int));
    int vertex;
    bool has_mixed_rates = tutti_random_below(random, 2);
    bool is_shallow = !tutti_random_below(random, 4);

    for (int i = 0; i < switch_count + host_count; i++) {
        char name[16];
        snprintf(name, sizeof name, "v%d", i);
        assert_ok(tutti_cluster_add(&cluster, name, i >= switch_count, &vertex, &error));
        cluster.vertices[i].parent = i ? tutti_random_below(random, MIN(i, switch_count)) : -1;
        cluster.vertices[i].link = (tutti_link){.rate = rates[has_mixed_rates ? tutti_random_below(random, 5) : 1],
                                                .buffer = is_shallow * 16384};
    }

    bool is_cyclic = tutti_random_below(random, 2);
    for (int rank = 0; rank < rank_count; rank++)
        vertices[rank] = switch_count + (is_cyclic ? rank % host_count : tutti_random_below(random, host_count));

    tutti_layout layout;
    assert_ok(tutti_layout_create(&layout, &cluster, vertices, rank_count, &error));

    free(vertices);
    tutti_cluster_free(&cluster);
    return layout;
}

static inline tutti_layout create_random_layout(tutti_random *random, int max_rank_count)
{
    int host_count = 1 + tutti_random_below(random, max_rank_count);
    return create_random_layout_with(random, host_count, 2 + tutti_random_below(random, max_rank_count - 1));
}

/* Binds the ranks to sockets and caches at random, or cyclically if `random` is null. */
static inline void bind_ranks(tutti_layout *layout, int socket_count, int caches_per_socket, tutti_random *random)
{
    tutti_locality *localities = calloc(layout->rank_count, sizeof *localities);
    int *members = calloc(layout->rank_count, sizeof *members);
    int cache_count = socket_count * caches_per_socket;

    for (int rank = 0; rank < layout->rank_count; rank++) {
        int cache =
            random ? tutti_random_below(random, cache_count) : tutti_layout_get_local_index(layout, rank) % cache_count;
        localities[rank] = (tutti_locality){.socket = cache % socket_count, .cache = cache, .ranks_per_cpu = 1};
        members[rank] = rank;
    }

    tutti_layout_set_localities(layout, localities, members);
    free(localities);
    free(members);
}

/* Returns the choice for a `setting` such as "bcast=chain", or the default choice if `setting` is null. */
static inline tutti_choice choose_algorithm(const tutti_problem *problem, const char *setting)
{
    tutti_override overrides[TUTTI_COLLECTIVE_COUNT];
    tutti_choice choice;
    assert_ok(tutti_overrides_parse(setting, overrides, &error));
    assert_ok(tutti_algorithm_choose(problem, &overrides[problem->collective], &choice, nullptr, &error));
    return choice;
}

static inline tutti_schedule *build_schedules(const tutti_problem *problem, const tutti_choice *choice)
{
    tutti_schedule *schedules = calloc(problem->layout->rank_count, sizeof *schedules);
    for (int rank = 0; rank < problem->layout->rank_count; rank++)
        assert_ok(tutti_schedule_build(problem, choice, rank, &schedules[rank], &error));
    return schedules;
}

static inline void free_schedules(tutti_schedule *schedules, int rank_count)
{
    for (int rank = 0; rank < rank_count; rank++) tutti_schedule_free(&schedules[rank]);
    free(schedules);
}
