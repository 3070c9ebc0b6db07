/* The argument arrays of MPI_Testsome, and the owner of each request. */
#include "transport/request_set.h"

#include "transport/progress_hook.h"
#include "util/assertion.h"

#include <stdlib.h>

typedef struct {
    int count;
    MPI_Request *requests;
    tutti_pending_request **owners;
    int *completed_indices;
    MPI_Status *statuses;
    size_t request_capacity, owner_capacity, index_capacity, status_capacity;
} request_set;

static request_set set;

/* `statuses` grows last, so its capacity is the smallest. */
static bool reserve_capacity(size_t count)
{
    if (count <= set.status_capacity) return true;

    return tutti_reserve(&set.requests, &set.request_capacity, count, sizeof(MPI_Request)) &&
           tutti_reserve(&set.owners, &set.owner_capacity, count, sizeof(tutti_pending_request *)) &&
           tutti_reserve(&set.completed_indices, &set.index_capacity, count, sizeof(int)) &&
           tutti_reserve(&set.statuses, &set.status_capacity, count, sizeof(MPI_Status));
}

bool tutti_request_set_add(tutti_pending_request *pending, MPI_Request request)
{
    if (!reserve_capacity(set.count + 1)) return false;

    pending->index = set.count;
    set.requests[set.count] = request;
    set.owners[set.count] = pending;
    set.count++;
    return true;
}

MPI_Request tutti_request_set_remove(tutti_pending_request *pending)
{
    int index = pending->index;
    TUTTI_ASSERT(index < set.count && set.owners[index] == pending);
    MPI_Request request = set.requests[index];

    set.count--;
    set.requests[index] = set.requests[set.count];
    set.owners[index] = set.owners[set.count];
    set.owners[index]->index = index;
    return request;
}

static bool can_test_from_hook(void)
{
    for (int i = 0; i < set.count; i++)
        if (tutti_hook_may_test(set.requests[i])) return true;
    return false;
}

bool tutti_request_set_poll(bool from_hook)
{
    if (set.count == 0 || (from_hook && !can_test_from_hook())) return false;

    int completed_count = 0;
    int mpi_error = PMPI_Testsome(set.count, set.requests, &completed_count, set.completed_indices, set.statuses);

    /* The callbacks change the arrays, so the results move to a list first. */
    tutti_pending_request *completed = nullptr;
    for (int i = completed_count - 1; i >= 0; i--) {
        tutti_pending_request *pending = set.owners[set.completed_indices[i]];
        pending->status = set.statuses[i];
        pending->mpi_error = mpi_error ? set.statuses[i].MPI_ERROR : MPI_SUCCESS;
        pending->next_completed = completed;
        completed = pending;
    }

    while (completed) {
        tutti_pending_request *pending = completed;
        completed = pending->next_completed;
        tutti_request_set_remove(pending);
        pending->on_complete(pending, pending->mpi_error);
    }
    return completed_count > 0;
}

void tutti_request_set_clear(void)
{
    free(set.requests);
    free(set.owners);
    free(set.completed_indices);
    free(set.statuses);
    set = (request_set){};
}
