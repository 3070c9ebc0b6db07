/* The unified scheme for every `wait_for` and copy count, applied repeatedly with different workers late. */
#include "checks.h"

constexpr int ROW_COUNT = 61;
constexpr int COLUMN_COUNT = 5;
constexpr int MAX_VECTOR_COUNT = 11;
constexpr int PRODUCT_COUNT = 3;

/* Delays the first chunk of one product in four. */
static double get_random_delay(void *context, long product, int chunk, double)
{
    const test_group *group = context;
    bool is_delayed = chunk == 0 && (generate_byte(group->rank, product) & 3) == 0;
    return is_delayed ? 0.003 : 0;
}

static void check_products(tutti_team *team, tutti_operator_options options)
{
    int64_t a[ROW_COUNT][COLUMN_COUNT], x[COLUMN_COUNT * MAX_VECTOR_COUNT], y[ROW_COUNT * MAX_VECTOR_COUNT];
    for (int i = 0; i < ROW_COUNT * COLUMN_COUNT; i++)
        a[i / COLUMN_COUNT][i % COLUMN_COUNT] = generate_byte(1, i) * 1000003L;

    tutti_operator *coded_operator;
    CHECK(!tutti_operator_create(team, &(tutti_matrix){TUTTI_INTEGER, ROW_COUNT, COLUMN_COUNT, a}, &options,
                                 &coded_operator, nullptr));

    for (int product = 0; product < PRODUCT_COUNT; product++) {
        int vector_count = MAX_VECTOR_COUNT - 5 * product;
        for (int i = 0; i < COLUMN_COUNT * vector_count; i++) x[i] = generate_byte(2 + product, i) * 999983L;
        CHECK(!tutti_operator_apply(coded_operator, x, y, vector_count, nullptr));

        for (int i = 0; i < ROW_COUNT * vector_count; i++) {
            for (int k = 0; k < COLUMN_COUNT; k++)
                y[i] -= a[i / vector_count][k] * x[k * vector_count + i % vector_count];
            CHECK(y[i] == 0);
        }

        const tutti_shuffle_report *report = &tutti_team_progress(team)->shuffle;
        CHECK(report->route == options.route && report->multicast_bytes <= report->missing_bytes);
    }
    tutti_operator_free(coded_operator);
}

static void check_all_schemes(tutti_team *team, int worker_count)
{
    for (int wait_count = 1; wait_count <= worker_count; wait_count++) {
        for (int copy_count = 1; copy_count <= wait_count; copy_count++) {
            tutti_route route = (wait_count + copy_count) % 4 ? TUTTI_ROUTE_XOR : TUTTI_ROUTE_PLAIN;
            double storage = (double)worker_count * copy_count / wait_count;
            check_products(team, (tutti_operator_options){
                                     .code = "unified", .storage = storage, .wait_for = wait_count, .route = route});
        }
    }
}

void check_unified(test_group group)
{
    tutti_team *team;
    CHECK(!tutti_team_create(group.comm, &(tutti_team_options){.pace = get_random_delay, .context = &group}, &team,
                             nullptr));
    if (group.rank == 0)
        check_all_schemes(team, group.rank_count - 1);
    else
        tutti_team_serve(team);
    tutti_team_free(team);
}
