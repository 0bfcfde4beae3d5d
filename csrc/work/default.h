/* What a host tells the process's shared pool. */
#ifndef TP_DEFAULT_H
#define TP_DEFAULT_H

#include "../base/driver.h"

/* Makes that pool the host's, with the handle 0; before any thread can ask for it. */
void tp_default_set_host(const tp_driver_t *driver);

/* Gives it this size, unless it has been made. */
void tp_default_set_cpus(int cpus);

#endif
