/* Unloads a plugin while a worker of its default pool is in a task, which then returns into the plugin's code. */
#include <dlfcn.h>
#include <err.h>
#include <semaphore.h>
#include <stdio.h>

static sem_t started, proceed;

static void hold(void *unused) {
    (void)unused;
    sem_post(&started);
    sem_wait(&proceed);
}

int main(int argc, char **argv) {
    if (argc != 2 || sem_init(&started, 0, 0) || sem_init(&proceed, 0, 0)) errx(1, "cannot start");
    for (int round = 0; round < 20; round++) {
        void *plugin = dlopen(argv[1], RTLD_NOW);
        if (!plugin) errx(1, "%s", dlerror());
        int (*work)(void (*)(void *));
        *(void **)&work = dlsym(plugin, "work");
        if (work(hold) || sem_wait(&started) || dlclose(plugin) || sem_post(&proceed)) errx(1, "the plugin failed");
    }
    return puts(dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) ? "still loaded" : "unloaded") < 0;
}
