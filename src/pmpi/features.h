/* The parts of MPI 4 that the native MPI has, as the build found them. Each macro keeps its arguments or drops them. */
#pragma once

#ifdef TUTTI_HAS_SEND_C
#define TUTTI_IF_LARGE_COUNTS(...) __VA_ARGS__
#else
#define TUTTI_IF_LARGE_COUNTS(...)
#endif

#ifdef TUTTI_HAS_ISENDRECV
#define TUTTI_IF_ISENDRECV(...) __VA_ARGS__
#else
#define TUTTI_IF_ISENDRECV(...)
#endif

#ifdef TUTTI_HAS_PSEND_INIT
#define TUTTI_IF_PARTITIONED(...) __VA_ARGS__
#else
#define TUTTI_IF_PARTITIONED(...)
#endif

#ifdef TUTTI_HAS_BCAST_INIT
#define TUTTI_IF_PERSISTENT_COLLECTIVES(...) __VA_ARGS__
#else
#define TUTTI_IF_PERSISTENT_COLLECTIVES(...)
#endif
