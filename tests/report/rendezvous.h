/* Lets a test's late rank learn that the others are about to enter a call, so that its delay counts as their waiting
 * time however slow the machine is. Uses a file in the working directory, and no MPI call that a report would count. */
#pragma once

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static inline atomic_int *map_arrival_count(void)
{
    int descriptor = open("arrival_count", O_RDWR | O_CREAT, 0600);
    if (descriptor < 0 || ftruncate(descriptor, sizeof(atomic_int))) abort();

    void *count = mmap(nullptr, sizeof(atomic_int), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (count == MAP_FAILED) abort();
    close(descriptor);
    return count;
}

/* All ranks call this directly before the call in which they are to wait. Only the late rank blocks. */
static inline void meet_late_rank(bool is_late, int rank_count)
{
    static atomic_int *arrival_count;
    if (!arrival_count) arrival_count = map_arrival_count();
    if (!is_late) {
        ++*arrival_count;
        return;
    }

    while (*arrival_count < rank_count - 1) usleep(1000);
    *arrival_count -= rank_count - 1;
}
