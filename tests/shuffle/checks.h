/* Checks of the shuffles' C API, which run on all ranks of a communicator. */
#pragma once

#include "util/base.h"
#include "util/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/coded.h>

#define CHECK(condition)                                                                                               \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))
#define CHECK_FAILS(call, status, text) CHECK((call) == (status) && strstr(error.message, text))

typedef struct {
    MPI_Comm comm;
    int rank, rank_count;
} test_group;

/* Returns byte `offset` of a pseudorandom stream, which every rank can compute. */
static inline char generate_byte(uint64_t stream, size_t offset)
{
    return (char)(tutti_random_next(&(tutti_random){stream << 32 | offset >> 3}) >> offset % 8 * 8);
}

void check_load(test_group group);
void check_skew(test_group group);
void check_keys(test_group group);
void check_bad_jobs(test_group group);
void check_feed(test_group group);
void check_bad_feeds(test_group group);
void check_unified(test_group group);
