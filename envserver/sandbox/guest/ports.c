#include "ports.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "loopback.h"

enum { SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC };

static struct sockaddr_in loopback(uint32_t port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

// Returns false where the loopback is the kernel's, and otherwise the job has its socket or errno.
static bool ask_supervisor(struct job *job, int request) {
    job->socket = socket(AF_INET, SOCK_STREAM | SOCKET_FLAGS, request);
    return job->socket >= 0 || (errno != EINVAL && errno != EPROTONOSUPPORT);
}

static bool connect_to(struct job *job, uint16_t port) {
    if (ask_supervisor(job, CONNECTED_TO_PORT | port)) return job->socket >= 0;
    struct sockaddr_in address = loopback(port);
    job->socket = socket(AF_INET, SOCK_STREAM | SOCKET_FLAGS, 0);
    return job->socket >= 0 &&
           (connect(job->socket, (struct sockaddr *)&address, sizeof address) == 0 ||
            errno == EINPROGRESS);
}

static bool listen_on(struct job *job, uint16_t port) {
    if (ask_supervisor(job, LISTENING_ON_PORT | port)) return job->socket >= 0;
    struct sockaddr_in address = loopback(port);
    job->socket = socket(AF_INET, SOCK_STREAM | SOCKET_FLAGS, 0);
    return job->socket >= 0 &&
           setsockopt(job->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
           bind(job->socket, (struct sockaddr *)&address, sizeof address) == 0 &&
           listen(job->socket, SOMAXCONN) == 0;
}

void connect_port(uint32_t id, struct payload *payload) {
    struct job *job = new_job(id, CONNECTING);
    job->outputs[0].credit = take_u32(payload);
    if (!connect_to(job, take_u32(payload))) fail_job(job, errno);
}

void listen_on_port(uint32_t id, struct payload *payload) {
    struct job *job = new_job(id, LISTENER);
    if (listen_on(job, take_u32(payload)))
        send_frame(id, READY, NULL, 0);
    else
        fail_job(job, errno);
}

void accept_connection(uint32_t id, struct payload *payload) {
    struct job *job = new_job(id, ACCEPTING);
    job->outputs[0].credit = take_u32(payload);
    const struct job *listener = find_job(take_u32(payload));
    job->socket = fcntl(listener ? listener->socket : -1, F_DUPFD_CLOEXEC, 0);
    if (job->socket < 0) fail_job(job, errno);
}

// Returns the connected socket, or -1 with errno set.
static int connected_socket(const struct job *job) {
    if (job->kind == ACCEPTING) return accept4(job->socket, NULL, NULL, SOCKET_FLAGS);
    int error;
    if (getsockopt(job->socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) < 0)
        return -1;
    errno = error;
    return error ? -1 : fcntl(job->socket, F_DUPFD_CLOEXEC, 0);
}

void finish_connection(struct job *job) {
    job->input = connected_socket(job);
    if (job->input < 0 && errno == EAGAIN) return; // another job took it
    if (job->input < 0 || (job->outputs[0].fd = fcntl(job->input, F_DUPFD_CLOEXEC, 0)) < 0) {
        fail_job(job, errno);
        return;
    }
    close_fd(&job->socket);
    job->kind = TRANSFER;
    send_frame(job->id, READY, NULL, 0);
}
