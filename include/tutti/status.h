/* How every tutti call reports failure: a status to branch on, and a message for a person. */
#ifndef TUTTI_STATUS_H
#define TUTTI_STATUS_H

typedef enum {
    TUTTI_OK = 0,
    TUTTI_INVALID,    /* an argument, a setting or a file's content is invalid */
    TUTTI_LIMIT,      /* the input exceeds a stated limit */
    TUTTI_NO_MEMORY,  /* an allocation failed */
    TUTTI_IO,         /* a file cannot be read or written */
    TUTTI_MPI,        /* the MPI library reported an error */
    TUTTI_INACCURATE, /* the result would miss its tolerance */
} tutti_status;

/* The message names the cause and, if there is one, the remedy. It is written only on failure.
 * Every function that takes a tutti_error also accepts NULL. */
typedef struct {
    char message[512];
} tutti_error;

#endif
