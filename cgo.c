#include "cgo.h"

#include "_cgo_export.h"

#include <errno.h>
#include <pthread.h>

const tp_driver_t tpool_go_driver = {
    .reside = tpoolGoReside,
    .run = tpoolGoRun,
    .cancel = tpoolGoCancel,
    .wake_event_loop = tpoolGoWakeEventLoop,
    .sleep = tpoolGoSleep,
    .wake = tpoolGoWake,
    .queue_for_cpu = tpoolGoQueueForP,
    .spinning = tpoolGoSpinning,
#ifdef TPOOL_GO_RACE
    .native = tpoolGoNative,
#endif
};

const tp_driver_t *tp_linked_host(void) { return &tpool_go_driver; }

int tpool_go_crossings(int change) {
    static _Thread_local int crossings;
    return crossings += change;
}

tpool_go_report_t tpool_go_report(tpool_t *executor, bool timeline) {
    tpool_go_report_t report = {.result = ENOMEM};
    FILE *out = open_memstream(&report.text, &report.size);
    if (!out) return report;
    report.result = timeline ? tpool_timeline_stop(executor, out) : tpool_dump(executor, out);
    if (fclose(out) != 0 && report.result == 0) report.result = ENOMEM;
    return report;
}

static void *call_go(void *fn) {
    tpoolGoCall(*(uintptr_t *)fn);
    return NULL;
}

int tpool_go_call_on_new_thread(uintptr_t fn) {
    pthread_t thread;
    int error = pthread_create(&thread, NULL, call_go, &fn);
    return error ? error : pthread_join(thread, NULL);
}

void tpool_go_check(void *holder) { (void)holder; }
