/* The engine's one lock. Its holder advances the operations of all threads, and releases it as soon as another thread
 * waits to start one. It is not recursive, so the progress hook does nothing inside the holder's MPI calls. */
#pragma once

#include "util/assertion.h"

#include <sched.h>
#include <stdatomic.h>

extern atomic_bool tutti_lock_held;
extern atomic_int tutti_lock_waiter_count;

#define TUTTI_ASSERT_LOCKED() TUTTI_ASSERT(atomic_load_explicit(&tutti_lock_held, memory_order_relaxed))

static inline bool tutti_lock_is_contended(void)
{
    return atomic_load_explicit(&tutti_lock_waiter_count, memory_order_relaxed) > 0;
}

static inline bool tutti_lock_try_acquire(void)
{
    if (atomic_load_explicit(&tutti_lock_held, memory_order_relaxed)) return false;
    return !atomic_exchange_explicit(&tutti_lock_held, true, memory_order_acquire);
}

/* For polling, which must not overtake the threads in tutti_lock_acquire. */
static inline bool tutti_lock_try_acquire_uncontended(void)
{
    return !tutti_lock_is_contended() && tutti_lock_try_acquire();
}

static inline void tutti_lock_acquire(void)
{
    if (tutti_lock_try_acquire()) return;

    atomic_fetch_add(&tutti_lock_waiter_count, 1);
    while (!tutti_lock_try_acquire()) sched_yield();
    atomic_fetch_sub(&tutti_lock_waiter_count, 1);
}

static inline void tutti_lock_release(void)
{
    TUTTI_ASSERT_LOCKED();
    atomic_store_explicit(&tutti_lock_held, false, memory_order_release);
}
