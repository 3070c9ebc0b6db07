/* Conjugate gradients whose products do not wait for stragglers: fits a curve by kernel ridge regression.
 *
 *     mpicc conjugate_gradients.c -ltutti_coded -lm -o conjugate_gradients
 *     mpiexec -n 13 ./conjugate_gradients 8000
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <tutti/coded.h>

static double compute_dot_product(const double *u, const double *v, size_t n)
{
    double sum = 0;
    for (size_t i = 0; i < n; i++) sum += u[i] * v[i];
    return sum;
}

/* Solves A x = b from x = 0. `work` holds three vectors. */
static tutti_status solve_system(tutti_operator *a, const double *b, double *x, double *work, size_t n,
                                 tutti_error *error)
{
    double *residual = work;
    double *direction = work + n;
    double *product = work + 2 * n;
    for (size_t i = 0; i < n; i++) {
        x[i] = 0;
        residual[i] = b[i];
        direction[i] = b[i];
    }

    double initial_square = compute_dot_product(b, b, n);
    double square = initial_square; /* of the residual's norm */
    size_t step_count = 0;
    for (; square > 1e-18 * initial_square && step_count < 10 * n; step_count++) {
        tutti_status status = tutti_operator_apply(a, direction, product, 1, error);
        if (status) return status;

        double step_length = square / compute_dot_product(direction, product, n);
        for (size_t i = 0; i < n; i++) {
            x[i] += step_length * direction[i];
            residual[i] -= step_length * product[i];
        }

        double previous_square = square;
        square = compute_dot_product(residual, residual, n);
        for (size_t i = 0; i < n; i++) direction[i] = residual[i] + square / previous_square * direction[i];
    }

    tutti_status status = tutti_operator_apply(a, x, product, 1, error);
    if (status) return status;

    for (size_t i = 0; i < n; i++) residual[i] = b[i] - product[i];
    square = compute_dot_product(residual, residual, n);
    printf("%zu steps, relative residual %.2e\n", step_count, sqrt(square / initial_square));
    return TUTTI_OK;
}

static tutti_status fit_curve(tutti_team *team, size_t n, tutti_error *error)
{
    double *kernel = calloc(n + 5, n * sizeof *kernel);
    if (!kernel) {
        snprintf(error->message, sizeof error->message, "no memory for %zu points", n);
        return TUTTI_NO_MEMORY;
    }

    double *b = kernel + n * n;
    double *x = b + n;
    for (size_t i = 0; i < n; i++) {
        b[i] = sin(20.0 * i / n);
        for (size_t j = 0; j < n; j++) kernel[i * n + j] = exp(-10 * fabs((double)i - (double)j) / n) + (i == j);
    }

    tutti_operator *a;
    tutti_status status = tutti_operator_create(team, &(tutti_matrix){TUTTI_REAL, n, n, kernel}, NULL, &a, error);
    if (!status) status = solve_system(a, b, x, x + n, n, error);
    tutti_operator_free(a);
    free(kernel);
    return status;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long point_count = argc > 1 ? strtol(argv[1], NULL, 10) : 2000;

    tutti_team *team;
    tutti_error error;
    tutti_status status = tutti_team_create(MPI_COMM_WORLD, NULL, &team, &error);
    if (!status && rank == 0) status = fit_curve(team, point_count > 2 ? point_count : 2, &error);
    if (!status && rank != 0) tutti_team_serve(team);
    if (status && rank == 0) fprintf(stderr, "%s\n", error.message);

    tutti_team_free(team);
    tutti_end_if_lost(status ? EXIT_FAILURE : EXIT_SUCCESS);
    MPI_Finalize();
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
