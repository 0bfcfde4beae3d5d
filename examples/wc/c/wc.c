/* The C twin of ../main.go, with the same flag and output. It links libtpool.a and no Go. */
#include <ctype.h>
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tpool.h>

struct counts {
    int64_t lines, words, bytes;
};

struct file {
    struct file *next;
    struct counts counts;
    int error;
    char path[];
};

/* The files in the order of their discovery. */
struct survey {
    tpool_t *pool;
    struct file *first, **end;
};

static void count_file(void *arg) {
    struct file *file = arg;
    int fd = open(file->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        file->error = errno;
        return;
    }
    struct counts counts = {0};
    unsigned char buffer[32 << 10];
    bool after_space = true;
    ssize_t size;
    while ((size = read(fd, buffer, sizeof buffer)) > 0) {
        counts.bytes += size;
        for (ssize_t i = 0; i < size; i++) {
            bool space = isspace(buffer[i]);
            counts.lines += buffer[i] == '\n';
            counts.words += after_space & !space;
            after_space = space;
        }
    }
    file->error = size < 0 ? errno : 0;
    file->counts = counts;
    close(fd);
}

static void submit_file(struct survey *survey, const char *path) {
    size_t size = strlen(path) + 1;
    struct file *file = calloc(1, sizeof *file + size);
    if (!file) err(1, "%s", path);
    memcpy(file->path, path, size);
    *survey->end = file;
    survey->end = &file->next;
    int error = tpool_submit(survey->pool, count_file, file);
    if (error) file->error = error;
}

static int is_child(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* A path that cannot be listed or examined is submitted too, so that reading it reports why. */
static void walk(struct survey *survey, const char *path) {
    struct dirent **entries;
    int count = scandir(path, &entries, is_child, alphasort);
    if (count < 0) {
        submit_file(survey, path);
        return;
    }
    const char *separator = path[strlen(path) - 1] == '/' ? "" : "/";
    for (int i = 0; i < count; i++) {
        char *child;
        if (asprintf(&child, "%s%s%s", path, separator, entries[i]->d_name) < 0) err(1, "%s", path);
        struct stat status;
        if (lstat(child, &status) != 0 || S_ISREG(status.st_mode))
            submit_file(survey, child);
        else if (S_ISDIR(status.st_mode))
            walk(survey, child);
        free(child);
        free(entries[i]);
    }
    free(entries);
}

static void print_row(int width, struct counts c, const char *name) {
    printf("%*" PRId64 " %*" PRId64 " %*" PRId64 " %s\n", width, c.lines, width, c.words, width, c.bytes, name);
}

/* Frees the files, and returns whether all were read. */
static bool report(struct file *files) {
    struct counts total = {0};
    bool complete = true;
    for (const struct file *file = files; file; file = file->next) {
        if (file->error) {
            warnx("%s: %s", file->path, strerror(file->error));
            complete = false;
            continue;
        }
        total.lines += file->counts.lines;
        total.words += file->counts.words;
        total.bytes += file->counts.bytes;
    }
    int width = snprintf(NULL, 0, "%" PRId64, total.bytes);
    for (struct file *file = files, *next; file; file = next) {
        if (!file->error) print_row(width, file->counts, file->path);
        next = file->next;
        free(file);
    }
    print_row(width, total, "total");
    if (fflush(stdout) != 0 || ferror(stdout)) err(1, "standard output");
    return complete;
}

static int parse_workers(int argc, char **argv) {
    static const struct option options[] = {{"workers", required_argument, NULL, 'w'}, {0}};
    long workers = 0;
    int option;
    while ((option = getopt_long_only(argc, argv, "", options, NULL)) == 'w') {
        char *end;
        workers = strtol(optarg, &end, 10);
        if (end == optarg || *end || workers < 0 || workers > TPOOL_MAX_PARALLELISM)
            errx(1, "-workers %s: not a number from 0 to %d", optarg, TPOOL_MAX_PARALLELISM);
    }
    if (option != -1 || optind == argc) errx(1, "usage: wc [-workers N] PATH...");
    return (int)workers;
}

int main(int argc, char **argv) {
    struct survey survey = {.pool = tpool_create(parse_workers(argc, argv)), .end = &survey.first};
    if (!survey.pool) err(1, "tpool_create");
    for (int i = optind; i < argc; i++) walk(&survey, argv[i]);
    if ((errno = tpool_destroy(survey.pool))) err(1, "tpool_destroy");
    return report(survey.first) ? 0 : 1;
}
