/* Threads load a plugin, use it, unload it and end. Then the process forks, which runs what is still registered. */
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static void *use(void *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    if (!plugin) errx(1, "%s", dlerror());
    int (*work)(void);
    *(void **)&work = dlsym(plugin, "work");
    if (work() != 0 || dlclose(plugin) != 0) errx(1, "the plugin failed");
    return NULL;
}

int main(int argc, char **argv) {
    for (int round = 0; argc == 2 && round < 20; round++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, use, argv[1]) || pthread_join(thread, NULL)) errx(1, "no thread");
    }
    if (fork() == 0) _exit(0);
    int status;
    if (wait(&status) < 0 || status != 0) errx(1, "the child failed");
    return puts(dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) ? "still loaded" : "unloaded") < 0;
}
