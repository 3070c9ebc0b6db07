/* Advancing the operations for which no thread waits in tutti: from the progress hook, and in a thread. */
#pragma once

typedef struct {
    bool hook, thread;
} tutti_progress_capabilities;

/* Local. Returns this rank's capabilities. The thread needs MPI_THREAD_MULTIPLE, and is created on first use. */
tutti_progress_capabilities tutti_async_progress_start(void);
void tutti_async_progress_end(void);

/* Returns once the thread, if there is one, has left the native MPI and ended. */
void tutti_async_progress_stop_thread(void);

/* Called with the lock held, after such an operation was added. Returns false if it depends on a thread that cannot be
 * created. */
bool tutti_async_progress_wake(void);

/* Whether this rank has neither a hook nor a thread. Its only such operations are then the uploads after calls of the
 * native MPI, which no peer waits for, and the wrappers of the tests and waits poll them. */
bool tutti_async_progress_needs_polling(void);

/* Polls once if that holds and an operation is pending. Returns whether one still is. */
bool tutti_async_progress_poll(void);
