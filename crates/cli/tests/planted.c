/* A small HTTP server with one known extra cost for each request: planted PORT KIND.
 *
 * KIND is "plain", "two" or "six" for a function that spins for that many microseconds, "call" for
 * an extra system call, or "markup" for a function whose name is hostile. With "child" or "thread",
 * the six microseconds are spent in a child process or in a second thread. With "unwaited", a child
 * spends 200 microseconds for each request, and SA_NOCLDWAIT makes the kernel discard its CPU time.
 * "loop" runs 1,000 more instructions on x86-64, "nap" sleeps for a millisecond, "doze" does so
 * once in 100 requests, and "endless" never returns.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const char REPLY[] = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

static int listener;
static void (*volatile extra)(void);

static inline __attribute__((always_inline)) long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static inline __attribute__((always_inline)) void spin(long length_ns) {
    const long end_ns = now_ns() + length_ns;
    while (now_ns() < end_ns) {
    }
}

static void nothing(void) {}
static void spin_two(void) { spin(2000); }
static void spin_six(void) { spin(6000); }
static void ask_for_parent(void) { getppid(); }
static void nap(void) { usleep(1000); }
static void doze(void) {
    static int requests;
    if (++requests % 100 == 0) nap();
}
static void endless(void) { spin(1000000000000L); }
static void loop(void) {
#ifdef __x86_64__
    __asm__ volatile("mov $500, %%ecx\n1: dec %%ecx\njnz 1b" ::: "ecx", "cc");
#endif
}
static void spin_in_child(void) {
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDWAIT}, NULL);
    if (fork() == 0) {
        spin(200000);
        _exit(0);
    }
    wait(NULL);
}
static void markup(void) __asm__("\"=1+<script>&\"");
static void markup(void) { spin(20000); }

/* A request is taken to arrive in one piece. */
static void *serve(void *unused) {
    const int poller = epoll_create1(0);
    struct epoll_event ready[64], watch = {.events = EPOLLIN, .data.fd = listener};
    char request[1024];
    epoll_ctl(poller, EPOLL_CTL_ADD, listener, &watch);
    for (;;) {
        const int count = epoll_wait(poller, ready, 64, -1);
        for (int index = 0; index < count; index++) {
            const int socket = ready[index].data.fd;
            if (socket == listener) {
                watch.data.fd = accept(listener, NULL, NULL);
                epoll_ctl(poller, EPOLL_CTL_ADD, watch.data.fd, &watch);
            } else if (read(socket, request, sizeof request) > 0) {
                extra();
                send(socket, REPLY, sizeof REPLY - 1, MSG_NOSIGNAL);
            } else {
                close(socket);
            }
        }
    }
    return unused;
}

int main(int count, char **arguments) {
    if (count != 3) return 2;
    const char *kind = arguments[2];
    extra = !strcmp(kind, "plain")    ? nothing
            : !strcmp(kind, "two")    ? spin_two
            : !strcmp(kind, "call")   ? ask_for_parent
            : !strcmp(kind, "loop")     ? loop
            : !strcmp(kind, "nap")      ? nap
            : !strcmp(kind, "doze")     ? doze
            : !strcmp(kind, "endless")  ? endless
            : !strcmp(kind, "markup") ? markup
            : !strcmp(kind, "unwaited") ? spin_in_child
                                      : spin_six;
    const struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(atoi(arguments[1])),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (const struct sockaddr *)&address, sizeof address) || listen(listener, 1024))
        return 1;

    if (!strcmp(kind, "child") && fork() != 0) return wait(NULL) < 0;
    if (!strcmp(kind, "thread")) {
        pthread_t thread;
        return pthread_create(&thread, NULL, serve, NULL) || pthread_join(thread, NULL);
    }
    serve(NULL);
}
