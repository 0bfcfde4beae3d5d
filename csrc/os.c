/* Every call that differs between systems. Each folder is compiled through one file, as cgo looks
 * for C files only beside its package. */
#include "os/common.c"

#if defined(__linux__) && !defined(TPOOL_POSIX)
#include "os/linux.c"
#include "os/procfs.c"
#else
#include "os/posix.c"
#endif
