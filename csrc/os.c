/* Every call that differs between systems. Each folder is compiled through one file, as cgo looks
 * for C files only beside its package. */
#include "os/common.c"

#if TP_PORTABLE
#include "os/posix.c"
#else
#include "os/linux.c"
#endif

#if TP_PORTABLE && !defined(__FreeBSD__)
#include "os/futex.c"
#endif

#if TP_HAS_AFFINITY
#include "os/affinity.c"
#else
#include "os/no_affinity.c"
#endif

/* What no standard tells of a thread: its id, name, stack and state, and how many there may be. */
#ifdef __APPLE__
#include "os/darwin.c"
#elif defined(__FreeBSD__)
#include "os/freebsd.c"
#else
#include "os/linux_thread.c"
#include "os/procfs.c"
#endif
