/* A checksum server on loopback: one epoll loop, with the reading and hashing of files on a pool.
 *
 *   epoll [-p PERMITS] [-t MAX_THREADS] [-q QUEUE_SIZE] DIRECTORY
 *
 * It prints its port. A client sends a line with the name of a file in DIRECTORY, and gets the
 * file's 64-bit FNV-1a hash and size. An empty line asks how busy the server is. After SIGINT or
 * SIGTERM it answers the requests that it has read, and exits. */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <tpool.h>

enum { BATCH = 64 };
#define FNV_BASIS UINT64_C(0xcbf29ce484222325)
#define FNV_PRIME UINT64_C(0x100000001b3)

struct server;

/* A descriptor, and what to do when it is readable. */
struct source {
    int fd;
    void (*ready)(struct server *server, struct source *source);
};

/* The loop's, except from its submit to its completion, when it is the task's. */
struct client {
    struct source source; /* first, so that it converts to the client */
    TAILQ_ENTRY(client) link;
    size_t length;
    char name[NAME_MAX + 1];
    uint64_t hash, size;
    int error;
};

TAILQ_HEAD(clients, client);

struct server {
    tpool_t *pool;
    tpool_completions_t *completions;
    tpool_notice_t notice;
    int epoll;
    struct source listener, signals, room, completed;
    struct clients reading, waiting; /* for the end of their line; for room in the pool */
    size_t unanswered;
    bool accepting, awaiting_room, stopping;
};

static int must(int result, const char *what) {
    if (result < 0) err(1, "%s", what);
    return result;
}

static ssize_t read_blocking(int fd, unsigned char *buffer, size_t capacity) {
    tpool_blocking_begin();
    ssize_t size = read(fd, buffer, capacity);
    tpool_blocking_end();
    return size;
}

static void hash_file(void *arg) {
    struct client *client = arg;
    tpool_blocking_begin();
    int fd = open(client->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    tpool_blocking_end();
    if (fd < 0) {
        client->error = errno;
        return;
    }
    unsigned char buffer[256 << 10];
    uint64_t hash = FNV_BASIS;
    ssize_t size;
    while ((size = read_blocking(fd, buffer, sizeof buffer)) > 0) {
        for (ssize_t i = 0; i < size; i++) hash = (hash ^ buffer[i]) * FNV_PRIME;
        client->size += (uint64_t)size;
    }
    client->hash = hash;
    client->error = size < 0 ? errno : 0;
    close(fd);
}

static void watch(struct server *server, struct source *source, bool on) {
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = source};
    must(epoll_ctl(server->epoll, on ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, source->fd, &event), "epoll_ctl");
}

static void set_accepting(struct server *server, bool on) {
    if (on != server->accepting) watch(server, &server->listener, on);
    server->accepting = on;
}

static void hang_up(struct server *server, struct client *client) {
    close(client->source.fd);
    free(client);
    set_accepting(server, !server->stopping);
}

/* An answer always fits the socket's empty buffer, so it fails only if the client has gone. */
static void answer(struct server *server, struct client *client, int error) {
    if (error)
        dprintf(client->source.fd, "error: %s\n", strerror(error));
    else
        dprintf(client->source.fd, "%016" PRIx64 " %" PRIu64 "\n", client->hash, client->size);
    server->unanswered--;
    hang_up(server, client);
}

static void answer_status(struct server *server, struct client *client) {
    tpool_stats_t stats;
    tpool_stats(server->pool, &stats);
    dprintf(client->source.fd, "%zu unanswered, %zu queued, %d blocked\n", server->unanswered, stats.queued,
            stats.blocked);
    hang_up(server, client);
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): it cannot see that TAILQ_REMOVE changes the head
/* Submits in order until the queue is full, and then asks to hear of room. The loop never waits. */
static void submit_waiting(struct server *server) {
    struct client *client;
    while (!server->awaiting_room && (client = TAILQ_FIRST(&server->waiting))) {
        int error = tpool_completions_submit(server->completions, server->pool, hash_file, client);
        if (error == EAGAIN) {
            server->awaiting_room = tpool_notify_room(server->pool, &server->notice) == 0;
            continue;
        }
        TAILQ_REMOVE(&server->waiting, client, link);
        if (error) answer(server, client, error);
    }
}
// NOLINTEND(clang-analyzer-unix.Malloc)

/* The notice, on any thread. */
static void signal_room(void *arg) {
    const struct source *room = arg;
    must(eventfd_write(room->fd, 1), "eventfd_write");
}

static void on_room(struct server *server, struct source *room) {
    eventfd_t count;
    must(eventfd_read(room->fd, &count), "eventfd_read");
    server->awaiting_room = false;
    submit_waiting(server);
}

static void on_completed(struct server *server, struct source *source) {
    (void)source;
    tpool_completion_t done[BATCH];
    size_t count = tpool_completions_take(server->completions, done, BATCH);
    for (size_t i = 0; i < count; i++) {
        struct client *client = done[i].arg;
        answer(server, client, done[i].result ? done[i].result : client->error);
    }
}

static void on_request(struct server *server, struct source *source) {
    struct client *client = (struct client *)source;
    ssize_t size = read(source->fd, client->name + client->length, sizeof client->name - client->length);
    if (size < 0 && errno == EAGAIN) return;
    if (size > 0) client->length += (size_t)size;
    char *end = memchr(client->name, '\n', client->length);
    if (!end && size > 0 && client->length < sizeof client->name) return;

    watch(server, source, false);
    TAILQ_REMOVE(&server->reading, client, link);
    if (end && end > client->name && end[-1] == '\r') end--;
    if (end == client->name) {
        answer_status(server, client);
        return;
    }
    server->unanswered++;
    if (!end || memchr(client->name, '/', client->length)) {
        answer(server, client, client->length == sizeof client->name ? ENAMETOOLONG : EINVAL);
        return;
    }
    *end = '\0';
    TAILQ_INSERT_TAIL(&server->waiting, client, link);
    submit_waiting(server);
}

static void on_connection(struct server *server, struct source *listener) {
    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno == EMFILE) set_accepting(server, false); /* until a client leaves */
        return;
    }
    struct client *client = calloc(1, sizeof *client);
    if (!client) err(1, "calloc");
    client->source = (struct source){fd, on_request};
    TAILQ_INSERT_TAIL(&server->reading, client, link);
    watch(server, &client->source, true);
}

static void on_signal(struct server *server, struct source *signals) {
    watch(server, signals, false);
    server->stopping = true;
    set_accepting(server, false);
    must(shutdown(server->listener.fd, SHUT_RDWR), "shutdown");
}

static int listen_on_loopback(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int fd = must(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket");
    must(bind(fd, (struct sockaddr *)&address, size), "bind");
    must(listen(fd, SOMAXCONN), "listen");
    must(getsockname(fd, (struct sockaddr *)&address, &size), "getsockname");
    must(dprintf(STDOUT_FILENO, "%d\n", ntohs(address.sin_port)), "standard output");
    return fd;
}

/* The pool's threads block signals, so only this one has to. */
static int catch_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    return must(signalfd(-1, &signals, SFD_CLOEXEC), "signalfd");
}

static void start(struct server *server, const tpool_config_t *config) {
    if (!(server->pool = tpool_create_with(config))) err(1, "no pool with these -p, -t and -q");
    if (!(server->completions = tpool_completions_create())) err(1, "tpool_completions_create");
    server->notice = (tpool_notice_t){.fn = signal_room, .arg = &server->room};
    server->epoll = must(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    server->completed = (struct source){tpool_completions_fd(server->completions), on_completed};
    server->room = (struct source){must(eventfd(0, EFD_CLOEXEC), "eventfd"), on_room};
    server->signals = (struct source){catch_signals(), on_signal};
    server->listener = (struct source){listen_on_loopback(), on_connection};
    TAILQ_INIT(&server->reading);
    TAILQ_INIT(&server->waiting);
    watch(server, &server->completed, true);
    watch(server, &server->room, true);
    watch(server, &server->signals, true);
    set_accepting(server, true);
}

static void serve(struct server *server) {
    while (!server->stopping || server->unanswered > 0) {
        struct epoll_event events[BATCH];
        int count = epoll_wait(server->epoll, events, BATCH, -1);
        if (count < 0 && errno != EINTR) err(1, "epoll_wait");
        for (int i = 0; i < count; i++) {
            struct source *source = events[i].data.ptr;
            source->ready(server, source);
        }
    }
}

static void stop(struct server *server) {
    for (struct client *client = TAILQ_FIRST(&server->reading), *next; client; client = next) {
        next = TAILQ_NEXT(client, link);
        hang_up(server, client);
    }
    if ((errno = tpool_destroy(server->pool)) || (errno = tpool_completions_destroy(server->completions)))
        err(1, "stopping");
}

static int number(int option) {
    char *end;
    long value = strtol(optarg, &end, 10);
    if (*end || value < 1 || value > INT_MAX) errx(1, "-%c %s: not a positive number", option, optarg);
    return (int)value;
}

int main(int argc, char **argv) {
    tpool_config_t config = {0};
    int option;
    while ((option = getopt(argc, argv, "p:t:q:")) != -1 && option != '?') {
        if (option == 'p') config.parallelism = number(option);
        if (option == 't') config.max_threads = number(option);
        if (option == 'q') config.queue_size = (size_t)number(option);
    }
    if (option == '?' || optind != argc - 1)
        errx(1, "usage: epoll [-p PERMITS] [-t MAX_THREADS] [-q QUEUE_SIZE] DIRECTORY");
    must(chdir(argv[optind]), argv[optind]);

    struct server server = {0};
    start(&server, &config);
    serve(&server);
    stop(&server);
    return 0;
}
