/* What Linux tells of the calling thread, with either back end. */
#include "os.h"

#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

int tp_thread_id(void) { return (int)syscall(SYS_gettid); }

void tp_set_thread_name(const char *name) { prctl(PR_SET_NAME, name); }

uintptr_t tp_stack_end(void) {
    pthread_attr_t attributes;
    void *end = NULL;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 0;
    pthread_attr_getstack(&attributes, &end, &size);
    pthread_attr_destroy(&attributes);
    /* The first stack, which has the auxiliary data, grows on demand, and musl reports only how far it has. */
    uintptr_t top = (uintptr_t)end + size;
    struct rlimit limit;
    bool is_first = getauxval(AT_RANDOM) - (uintptr_t)end < size + (size_t)getpagesize();
    return is_first && getrlimit(RLIMIT_STACK, &limit) == 0 ? top - TP_MIN(top, limit.rlim_cur) : (uintptr_t)end;
}
