#include "libapp.h"
#include "submitters.h"

int main(void) {
    for (int round = 0; round < 30; round++) {
        tpool_t *pool = app_open();
        submitters_t *submitters = submitters_start(pool);
        app_close();
        submitters_finish(submitters);
    }
    puts("ok");
    return 0;
}
