// The calls that make and join sockets. The kernel never runs a command's own socket, bind, listen
// or connect. A stream socket ignores or refuses an address given to sendto and sendmsg, so those
// need no supervision as long as there is no datagram socket.

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../guest/bpf.h"
#include "../guest/loopback.h"
#include "sockets.h"

// Whatever a server asks for. TCP tries again when a backlog is full, and a Unix socket fails.
enum { BACKLOG = 1024, FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC };
enum { MANY_LISTENERS = 16, BACKLOG_OF_MANY = 128, TOO_MANY_LISTENERS = 128 };

// A connection that waits takes about 3 KiB, which a cgroup charges to the supervisor and not to
// the sandbox. With a full backlog for each listener, that would come to gigabytes.
static int next_backlog(void) {
    int count = 0;
    EACH_SOCKET(socket)
        if (count < TOO_MANY_LISTENERS && socket->listens) count += still_has_its_name(socket);
    return count < MANY_LISTENERS ? BACKLOG : count < TOO_MANY_LISTENERS ? BACKLOG_OF_MANY : 1;
}

static long start_listening(const struct question *question, struct socket *socket) {
    if (socket->file < 0) {
        // The kernel may have given it an abstract name of the host's, which others could reach.
        if (socket->family == AF_UNIX) return -EINVAL;
        struct address any = socket->own;
        long result = bind_name(question, socket, &any);
        if (result < 0) return result;
    }
    int backlog = next_backlog(); // first, since it may give up a copy
    if (listen(socket->copy, backlog) < 0) return -errno;
    socket->listens = true;
    return 0;
}

static void add_to_backlog(struct socket *listener, const struct socket *client) {
    struct socket **last = &listener->backlog;
    int length = 0;
    for (; *last; last = &(*last)->next) length++;
    if (listener->copy < 0 || length > BACKLOG) return; // the kernel serves its accept, then
    *last = new_socket(listener->family, listener->type);
    (*last)->own = client->peer;
    (*last)->peer = client->own;
    (*last)->no_delay = listener->no_delay;
    mark_connected(*last);
}

static long join(const struct question *question, struct socket *client, struct address *address) {
    struct socket *listener;
    long result = find_listener(question, client, address, &listener);
    if (result < 0) return result;
    if (client->copy < 0) return -EBADF; // closed by another thread, as the search has just found
    limit_blocking(true);
    result = connect_to_file(client->copy, listener->file);
    limit_blocking(false);
    if (result < 0) return errno == EINTR ? -EAGAIN : -errno;

    client->peer = client->family == AF_UNIX ? listener->own : *address;
    mark_connected(client);
    if (client->family != AF_UNIX) {
        struct in6_addr *ip = &client->own.ip;
        if (IN6_IS_ADDR_UNSPECIFIED(ip) || IN6_ARE_ADDR_EQUAL(ip, &ANY_IPV4))
            *ip = IN6_IS_ADDR_V4MAPPED(&address->ip) ? LOOPBACK_IPV4 : in6addr_loopback;
        if (!client->own.port) client->own.port = free_port();
    }
    add_to_backlog(listener, client);
    wake_waiting_calls();
    return 0;
}

static long prepare_for_guest(const struct question *question, struct socket *socket, int request) {
    struct address address = {.ip = LOOPBACK_IPV4, .port = request & 0xffff};
    if (request & CONNECTED_TO_PORT) return join(question, socket, &address);
    long result = bind_name(question, socket, &address);
    return result < 0 ? result : start_listening(question, socket);
}

static long make_socket(const struct question *question) {
    int family = question->arguments[0], flags = question->arguments[1] & FLAGS;
    int type = question->arguments[1] & ~FLAGS, protocol = question->arguments[2];
    bool is_for_guest = (pid_t)question->pid == supervised.guest && family == AF_INET &&
                        protocol & (CONNECTED_TO_PORT | LISTENING_ON_PORT);
    if (family != AF_UNIX && family != AF_INET && family != AF_INET6) return -EAFNOSUPPORT;
    if (type != SOCK_STREAM && (type != SOCK_SEQPACKET || family != AF_UNIX)) return -EPROTONOSUPPORT;
    if (protocol && protocol != (family == AF_UNIX ? PF_UNIX : IPPROTO_TCP) && !is_for_guest)
        return -EPROTONOSUPPORT;
    if (!has_room_for_socket()) return -EMFILE;

    int fd = socket(AF_UNIX, type | flags | SOCK_CLOEXEC, 0);
    if (fd < 0) return -errno;
    struct socket *made = new_socket(family, type);
    made->copy = is_for_guest ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : fd;
    long result = is_for_guest ? prepare_for_guest(question, made, protocol) : 0;
    if (is_for_guest) close_descriptor(&made->copy); // its descriptors cannot be seen in /proc
    if (result == 0) result = give_socket(question, made, fd, flags);
    if (is_for_guest || result != ANSWERED) close(fd);
    if (result != ANSWERED) {
        close_descriptor(&made->file);
        free(made);
    }
    return result;
}

static long bind_socket(const struct question *question) {
    struct socket *socket = socket_of(question);
    if (!socket) return -EACCES;
    if (socket->copy < 0 || socket->file >= 0) return -EINVAL;
    struct address address;
    long result = read_address(question, socket->family, &address);
    return result < 0 ? result : bind_name(question, socket, &address);
}

static long listen_on_socket(const struct question *question) {
    struct socket *socket = socket_of(question);
    if (!socket) return -EACCES;
    return socket->listens ? 0 : socket->copy < 0 ? -EINVAL : start_listening(question, socket);
}

static long connect_socket(const struct question *question) {
    struct socket *socket = socket_of(question);
    if (!socket) return -EACCES;
    if (socket->is_connected || socket->listens) return -EISCONN;
    struct address address;
    long result = read_address(question, socket->family, &address);
    if (result == 0) result = join(question, socket, &address);
    return result == -EAGAIN ? wait_for(question, connect_socket, socket->copy, SO_SNDTIMEO) : result;
}

static long take_connection(struct socket *listener, int flags) {
    struct pollfd event = {.fd = listener->copy, .events = POLLIN | POLLRDHUP};
    if (poll(&event, 1, 0) <= 0) return -EAGAIN;
    if (event.revents & POLLRDHUP) return -EINVAL; // shutdown(2) is how a server ends its accepts
    limit_blocking(true);
    listener->accepted = accept4(listener->copy, NULL, NULL, flags | SOCK_CLOEXEC);
    limit_blocking(false);
    wake_waiting_calls();
    return listener->accepted >= 0 ? 0 : errno == EINTR ? -EAGAIN : -errno;
}

static long accept_connection(const struct question *question) {
    struct socket *listener = socket_of(question);
    int flags = question->call == SYS_accept4 ? question->arguments[3] : 0;
    // Whatever the descriptor is by then, only the supervisor can have connected to it.
    if (!listener || !listener->listens || listener->copy < 0) return GO_AHEAD;
    if (flags & ~FLAGS) return -EINVAL;
    long result = listener->accepted < 0 ? take_connection(listener, flags) : 0;
    if (result == -EAGAIN) return wait_for(question, accept_connection, listener->copy, SO_RCVTIMEO);
    if (result < 0) return result;

    if (!listener->backlog) add_to_backlog(listener, listener);
    struct socket *server = listener->backlog, *rest = server->next;
    if (question->arguments[1]) result = write_address(question, server->family, &server->peer);
    if (result == 0) result = give_socket(question, server, listener->accepted, flags);
    if (result != ANSWERED) return result;
    listener->backlog = rest;
    close_descriptor(&listener->accepted);
    return ANSWERED;
}

static int tend_sockets(void) {
    int sweep_ms = forget_closed_sockets(), retry_ms = retry_waiting_calls();
    return retry_ms < 0 ? sweep_ms : retry_ms;
}

// One of a pair of datagram sockets could still send to a named one. SOCK_RAW has that bit too.
static void refuse_datagram_pairs(void) {
    uint16_t call = begin_call(SYS_socketpair);
    load_argument(1);
    return_if(IF_ANY_BIT, SOCK_DGRAM, FAIL_WITH | EACCES);
    end_call(call, ALLOW);
}

// A socket of any family answers these for the host's interfaces.
static void refuse_interface_requests(void) {
    enum { FIRST_REQUEST = 0x8910, AFTER_REQUESTS = 0x8c00 }; // with those for wireless ones
    uint16_t call = begin_call(SYS_ioctl);
    load_argument(1);
    return_unless(IF_AT_LEAST, FIRST_REQUEST, ALLOW);
    return_if(IF_AT_LEAST, AFTER_REQUESTS, ALLOW);
    end_call(call, FAIL_WITH | ENOTTY);
}

static void refuse_ways_around(void) {
    refuse_datagram_pairs();
    refuse_interface_requests();
}

static void refuse_sockets(void) {
    refuse_ways_around();
    const int refused[] = {SYS_socket, SYS_bind, SYS_connect, SYS_listen};
    return_if_among(refused, COUNT(refused), FAIL_WITH | EACCES);
}

static const struct handler HANDLERS[] = {
    {SYS_socket, make_socket, NULL},
    {SYS_bind, bind_socket, NULL},
    {SYS_listen, listen_on_socket, NULL},
    {SYS_connect, connect_socket, NULL},
    {SYS_accept, accept_connection, NULL},
    {SYS_accept4, accept_connection, NULL},
    {SYS_getsockname, tell_address, NULL},
    {SYS_getpeername, tell_address, NULL},
    {SYS_getsockopt, get_option, ask_about_getting},
    {SYS_setsockopt, set_option, ask_about_setting},
    {0},
};

const struct call_group SOCKET_CALLS = {
    .handlers = HANDLERS,
    .rules = refuse_ways_around,
    .rules_without_supervisor = refuse_sockets,
    .tend = tend_sockets,
};
