/* The server of loop.toml: loop PORT RESPONSE_BYTES WORK_NS.
 *
 * It takes each read for one request, and expects each reply to fit the socket's buffer. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

static long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static void watch(int poller, int socket) {
    epoll_ctl(poller, EPOLL_CTL_ADD, socket, &(struct epoll_event){EPOLLIN, {.fd = socket}});
}

int main(int count, char **arguments) {
    static char reply[1 << 16], request[4096];
    if (count != 4) return 2;
    size_t body = strtoul(arguments[2], NULL, 10);
    long work_ns = atol(arguments[3]);
    size_t head = sprintf(reply, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", body);
    if (body > sizeof reply - head) return 2;
    memset(reply + head, 'x', body);

    struct sockaddr_in address = {AF_INET, htons(atoi(arguments[1])), {htonl(INADDR_LOOPBACK)}, {0}};
    int listener = socket(AF_INET, SOCK_STREAM, 0), poller = epoll_create1(0);
    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1024)) return 1;
    watch(poller, listener);

    for (;;) {
        struct epoll_event events[1024];
        int ready = epoll_wait(poller, events, 1024, -1);
        for (int i = 0; i < ready; i++) {
            int peer = events[i].data.fd;
            if (peer == listener) {
                watch(poller, accept(listener, NULL, NULL));
            } else if (recv(peer, request, sizeof request, 0) <= 0) {
                close(peer);
            } else {
                for (long end = now_ns() + work_ns; now_ns() < end;) {}
                send(peer, reply, head + body, MSG_NOSIGNAL);
            }
        }
    }
}
