/* The unified scheme's closed forms as a table and as curves. */
#include "coded/tradeoff.h"

#include "coded/math/scheme.h"
#include "coded/math/shuffle/unified.h"

#include <math.h>
#include <stdio.h>

constexpr int MAX_ROW_COUNT = 24;

void tutti_tradeoff_print_table(tutti_delay_model model, int worker_count, double storage)
{
    printf("\nThe unified scheme at a storage of %.3g\n%8s %6s %9s %14s %12s\n", storage, "wait for", "copies",
           "Map delay", "multicast load", "without XOR");
    int min_wait_count = 1;
    while (min_wait_count < worker_count && !tutti_unified_get_copy_count(worker_count, min_wait_count, storage))
        min_wait_count++;

    int row_count = MIN(worker_count - min_wait_count + 1, MAX_ROW_COUNT);
    for (int row = 0; row < row_count; row++) {
        int wait_count = min_wait_count + (row ? (worker_count - min_wait_count) * row / (row_count - 1) : 0);
        int copy_count = tutti_unified_get_copy_count(worker_count, wait_count, storage);
        printf("%8d %6d %9.2f %14.3f %12.3f\n", wait_count, copy_count,
               tutti_delay_predict_order_statistic(model, worker_count, wait_count, fmin(storage, worker_count)),
               tutti_unified_predict_load(worker_count, wait_count, copy_count), 1 - (double)copy_count / wait_count);
    }

    puts(
        "Closed forms. Loads are in units of the whole product; the delay is that of workers who use all the storage.");
}

tutti_plot tutti_tradeoff_create_plot(tutti_delay_model model, int worker_count, double storage,
                                      tutti_tradeoff_curves *curves)
{
    int curve_count = 0;
    storage = fmin(storage, worker_count);
    while (curve_count < TUTTI_TRADEOFF_CURVE_COUNT && storage <= fmin(TUTTI_MAX_STORAGE, worker_count)) {
        int point_count = 0;
        for (int wait_count = 1; wait_count <= worker_count; wait_count++) {
            int copy_count = tutti_unified_get_copy_count(worker_count, wait_count, storage);
            if (!copy_count) continue;
            curves->delays[curve_count][point_count] =
                tutti_delay_predict_order_statistic(model, worker_count, wait_count, storage);
            curves->loads[curve_count][point_count] = tutti_unified_predict_load(worker_count, wait_count, copy_count);
            point_count++;
        }

        snprintf(curves->names[curve_count], sizeof *curves->names, "storage %.3g", storage);
        curves->series[curve_count] = (tutti_series){curves->names[curve_count],
                                                     curves->delays[curve_count],
                                                     curves->loads[curve_count],
                                                     point_count,
                                                     curve_count,
                                                     false};
        curve_count++;
        storage = ceil(1.5 * storage);
    }

    return (tutti_plot){"The unified scheme: each further point waits for one more worker",
                        {"mean Map delay over one uncoded share", TUTTI_NUMBER, false},
                        {"multicast load over the size of the product", TUTTI_NUMBER, false},
                        curves->series,
                        curve_count};
}
