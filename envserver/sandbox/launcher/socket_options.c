// What a command asks about a socket, where the kernel's answer would be that of a Unix socket.
// Going ahead is safe here whatever the descriptor is by then.

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/syscall.h>

#include "../guest/bpf.h"
#include "sockets.h"

long tell_address(const struct question *question) {
    const struct socket *socket = socket_of(question);
    if (!socket) return GO_AHEAD;
    if (question->call == SYS_getsockname) return write_address(question, socket->family, &socket->own);
    return socket->is_connected ? write_address(question, socket->family, &socket->peer) : -ENOTCONN;
}

static bool is_option(const struct question *question, int level, int name) {
    return (int)question->arguments[1] == level && (int)question->arguments[2] == name;
}

static bool *remembered(const struct question *question, struct socket *socket) {
    return is_option(question, IPPROTO_TCP, TCP_NODELAY)    ? &socket->no_delay
           : is_option(question, IPPROTO_IPV6, IPV6_V6ONLY) ? &socket->only_ipv6
                                                            : NULL;
}

long get_option(const struct question *question) {
    struct socket *socket = socket_of(question);
    if (!socket || socket->family == AF_UNIX) return GO_AHEAD;
    const bool *flag = remembered(question, socket);
    int value = is_option(question, SOL_SOCKET, SO_DOMAIN)     ? socket->family
                : is_option(question, SOL_SOCKET, SO_PROTOCOL) ? IPPROTO_TCP
                                                               : flag && *flag;
    bool is_empty = is_option(question, IPPROTO_IP, IP_OPTIONS);
    return write_sized(question, 3, &value, is_empty ? 0 : sizeof value, false);
}

long set_option(const struct question *question) {
    struct socket *socket = socket_of(question);
    if (socket && socket->family == AF_UNIX) return GO_AHEAD;
    bool *flag = socket ? remembered(question, socket) : NULL;
    int value;
    if (!flag) return 0;
    if ((socklen_t)question->arguments[4] < sizeof value) return -EINVAL;
    if (read_memory(question, question->arguments[3], &value, sizeof value) != sizeof value) return -EFAULT;
    *flag = value;
    return 0;
}

void ask_about_getting(int number) {
    uint16_t call = begin_call(number);
    load_argument(1);
    return_unless(IF_EQUAL, SOL_SOCKET, ASK_SUPERVISOR);
    load_argument(2);
    return_if_among((const int[]){SO_DOMAIN, SO_PROTOCOL}, 2, ASK_SUPERVISOR);
    end_call(call, ALLOW);
}

void ask_about_setting(int number) {
    uint16_t call = begin_call(number);
    load_argument(1);
    return_unless(IF_EQUAL, SOL_SOCKET, ASK_SUPERVISOR);
    load_argument(2);
    return_if(IF_EQUAL, SO_REUSEPORT, ASK_SUPERVISOR); // a recent Linux refuses it on a Unix socket
    end_call(call, ALLOW);
}
