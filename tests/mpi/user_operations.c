/* Long reductions with operations of the program's: their order, their arguments, their thread and their lifetime. */
#include "mpi/scenario.h"

#include "util/random.h"

#include <math.h>
#include <pthread.h>
#include <stddef.h>
#include <xxhash.h>

constexpr int COUNT = 70001; /* of doubles; it suffices for slices on all hosts */
constexpr int LONG_COUNT = 600001;

static double terms[LONG_COUNT], results[LONG_COUNT];

/* What the operations expect and see. */
static pthread_t calling_thread;
static MPI_Datatype expected_type;
static int min_count;

static MPI_Op create_operation(MPI_User_function *function, bool is_commutative, MPI_Datatype type)
{
    calling_thread = pthread_self();
    expected_type = type;
    min_count = INT_MAX;

    MPI_Op op;
    MPI_Op_create(function, is_commutative, &op);
    return op;
}

static void record_call(int count, MPI_Datatype type)
{
    CHECK(type == expected_type && pthread_equal(pthread_self(), calling_thread));
    min_count = MIN(min_count, count);
}

// NOLINTBEGIN(readability-non-const-parameter): MPI sets the operations' signature
static void add_doubles(void *input, void *accumulator, int *count, MPI_Datatype *type)
{
    record_call(*count, *type);
    for (int i = 0; i < *count; i++) ((double *)accumulator)[i] += ((double *)input)[i];
}

static void fill_terms(int count)
{
    for (int i = 0; i < count; i++) terms[i] = rank + i;
}

static void check_sums(int count)
{
    for (int i = 0; i < count; i++) CHECK(results[i] == rank_count * (i + (rank_count - 1) / 2.0));
}

static void sums_in_every_form(void)
{
    MPI_Op op = create_operation(add_doubles, true, MPI_DOUBLE);
    fill_terms(LONG_COUNT);
    MPI_Allreduce(terms, results, LONG_COUNT, MPI_DOUBLE, op, WORLD);
    check_sums(LONG_COUNT);

    memcpy(results, terms, sizeof terms);
    MPI_Allreduce(MPI_IN_PLACE, results, COUNT, MPI_DOUBLE, op, WORLD);
    check_sums(COUNT);

    for (int root = 0; root < rank_count; root++) {
        memcpy(results, terms, COUNT * sizeof *terms);
        const void *input = rank == root && root == 0 ? MPI_IN_PLACE : terms;
        MPI_Reduce(input, rank == root ? results : nullptr, COUNT, MPI_DOUBLE, op, root, WORLD);
        if (rank == root) check_sums(COUNT);
    }
    MPI_Op_free(&op);
}

/* A run of decimal digits, with gaps before and inside it. */
typedef struct {
    int unused;
    int length;
    char padding[8];
    int64_t value;
} digit_string;

static void append_digits(void *input, void *accumulator, int *count, MPI_Datatype *type)
{
    record_call(*count, *type);
    const digit_string *left = input;
    digit_string *right = accumulator;
    for (int i = 0; i < *count; i++) {
        right[i].value += left[i].value * llround(pow(10, right[i].length));
        right[i].length += left[i].length;
    }
}

static MPI_Datatype create_digit_string_type(void)
{
    MPI_Datatype members, type;
    MPI_Aint offsets[] = {offsetof(digit_string, length), offsetof(digit_string, value)};
    MPI_Type_create_struct(2, (int[]){1, 1}, offsets, (MPI_Datatype[]){MPI_INT, MPI_INT64_T}, &members);
    MPI_Type_create_resized(members, 0, sizeof(digit_string), &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&members);
    return type;
}

/* Where all ranks pass the same digit, appending commutes. */
static void structures_in_rank_order(void)
{
    constexpr int STRING_COUNT = 30000;
    static digit_string digits[STRING_COUNT], strings[STRING_COUNT];
    MPI_Datatype type = create_digit_string_type();

    for (int root = -1; root < rank_count; root++) {
        bool is_commutative = root < 0;
        for (int i = 0; i < STRING_COUNT; i++) {
            digits[i] = (digit_string){.length = 1, .value = (i + !is_commutative * rank) % 10};
            strings[i].unused = i;
        }

        MPI_Op op = create_operation(append_digits, is_commutative, type);
        if (is_commutative)
            MPI_Allreduce(digits, strings, STRING_COUNT, type, op, WORLD);
        else
            MPI_Reduce(digits, strings, STRING_COUNT, type, op, root, WORLD);
        MPI_Op_free(&op);

        for (int i = 0; (is_commutative || rank == root) && i < STRING_COUNT; i++) {
            int64_t expected = 0;
            for (int source = 0; source < rank_count; source++)
                expected = 10 * expected + (i + !is_commutative * source) % 10;
            CHECK(strings[i].value == expected && strings[i].length == rank_count && strings[i].unused == i);
        }
    }
    MPI_Type_free(&type);
}

/* Appending does not commute, so the ranks that say so must prevail. */
static void commute_flags_that_differ(void)
{
    constexpr int STRING_COUNT = 30000;
    static digit_string digits[STRING_COUNT], strings[STRING_COUNT];
    MPI_Datatype type = create_digit_string_type();
    for (int i = 0; i < STRING_COUNT; i++) digits[i] = (digit_string){.length = 1, .value = (i + rank) % 10};

    for (int dissenting_rank = 0; dissenting_rank < rank_count; dissenting_rank++) {
        MPI_Op op = create_operation(append_digits, rank != dissenting_rank, type);
        MPI_Reduce(digits, strings, STRING_COUNT, type, op, 1, WORLD);
        MPI_Op_free(&op);

        for (int i = 0; rank == 1 && i < STRING_COUNT; i++) {
            int64_t expected = 0;
            for (int source = 0; source < rank_count; source++) expected = 10 * expected + (i + source) % 10;
            CHECK(strings[i].value == expected);
        }
    }
    MPI_Type_free(&type);
}

static bool gets_whole_vectors(bool is_native, bool is_reduce, bool is_commutative, int count)
{
    MPI_Op op = create_operation(add_doubles, is_commutative, MPI_DOUBLE);
    if (is_reduce)
        (is_native ? PMPI_Reduce : MPI_Reduce)(terms, results, count, MPI_DOUBLE, op, 0, WORLD);
    else
        (is_native ? PMPI_Allreduce : MPI_Allreduce)(terms, results, count, MPI_DOUBLE, op, WORLD);
    MPI_Op_free(&op);

    PMPI_Allreduce(MPI_IN_PLACE, &min_count, 1, MPI_INT, MPI_MIN, WORLD);
    return min_count == count;
}

static void whole_vectors_as_in_the_native_mpi(void)
{
    for (int count = COUNT / 8; count <= 2 * COUNT; count *= 4)
        for (int variant = 0; variant < 4; variant++) {
            bool is_reduce = variant & 1, is_commutative = variant & 2;
            bool is_expected = gets_whole_vectors(true, is_reduce, is_commutative, count);
            CHECK(gets_whole_vectors(false, is_reduce, is_commutative, count) == is_expected);
        }
}

/* Prints a hash of sums whose bits depend on their order. */
static void print_digest(void)
{
    tutti_random random = {rank};
    for (int i = 0; i < COUNT; i++) terms[i] = ldexp(tutti_random_unit(&random) - 0.5, (rank * 7 + i) % 40);

    MPI_Op op = create_operation(add_doubles, true, MPI_DOUBLE);
    MPI_Allreduce(terms, results, COUNT, MPI_DOUBLE, op, WORLD);
    MPI_Reduce(terms, results + COUNT, COUNT, MPI_DOUBLE, op, 0, WORLD);
    MPI_Op_free(&op);
    if (rank == 0) printf("digest %016jx\n", (uintmax_t)XXH3_64bits(results, 2 * COUNT * sizeof *results));
}

/* Keeps the pair with the greater first member, and spoils its left operand. */
static void keep_greater_pair(void *input, void *accumulator, int *count, MPI_Datatype *)
{
    double *left = input, *right = accumulator;
    CHECK(*count % 2 == 0);
    for (int i = 0; i < *count; i += 2)
        if (left[i] > right[i]) memcpy(right + i, left + i, 2 * sizeof *left);
    left[0] = -1;
}

static void pairs_and_send_buffers_stay_whole(void)
{
    constexpr int PAIRS_COUNT = 1 << 17;
    for (int i = 0; i < PAIRS_COUNT; i++) terms[i] = i % 2 ? rank : (rank + i) % rank_count;

    MPI_Op op = create_operation(keep_greater_pair, true, MPI_DOUBLE);
    MPI_Allreduce(terms, results, PAIRS_COUNT, MPI_DOUBLE, op, WORLD);
    for (int i = 0; i < PAIRS_COUNT; i += 2) CHECK(((int)results[i + 1] + i) % rank_count == rank_count - 1);

    MPI_Reduce(terms, results, PAIRS_COUNT, MPI_DOUBLE, op, 0, WORLD);
    CHECK(terms[0] == rank);
    MPI_Op_free(&op);
}

static MPI_Op doomed_op, successor_op;

static void fail_if_called(void *, void *, int *, MPI_Datatype *)
{
    CHECK(!"the operation was replaced during a call");
}

/* The new operation would take the memory of the freed one. */
static void free_and_add(void *input, void *accumulator, int *count, MPI_Datatype *type)
{
    if (doomed_op != MPI_OP_NULL) {
        MPI_Op_free(&doomed_op);
        MPI_Op_create(fail_if_called, true, &successor_op);
    }
    add_doubles(input, accumulator, count, type);
}
// NOLINTEND(readability-non-const-parameter)

static void freed_during_a_call(void)
{
    fill_terms(COUNT);
    doomed_op = create_operation(free_and_add, false, MPI_DOUBLE);
    MPI_Reduce(terms, results, COUNT, MPI_DOUBLE, doomed_op, 0, WORLD);
    if (rank == 0) check_sums(COUNT);
    MPI_Op_free(doomed_op == MPI_OP_NULL ? &successor_op : &doomed_op);
}

/* tutti's progress thread polls for the pending call, and so advances the blocking ones too. */
static void beside_a_pending_call(void)
{
    MPI_Comm comm;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &comm);
    if (rank > 0) MPI_Ibarrier(comm, &request);
    sums_in_every_form();

    if (rank == 0) MPI_Ibarrier(comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): it knows no Ibarrier
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    static const scenario scenarios[] = {SCENARIO(sums_in_every_form),
                                         SCENARIO(structures_in_rank_order),
                                         SCENARIO(commute_flags_that_differ),
                                         SCENARIO(whole_vectors_as_in_the_native_mpi),
                                         SCENARIO(print_digest),
                                         SCENARIO(freed_during_a_call),
                                         SCENARIO(beside_a_pending_call),
                                         SCENARIO(pairs_and_send_buffers_stay_whole)};
    return run_scenarios(scenarios, TUTTI_COUNT(scenarios), argc, argv);
}
