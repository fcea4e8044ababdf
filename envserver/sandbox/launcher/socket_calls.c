// Keeps a sandbox that has no network namespace from the host's sockets.

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "../guest/bpf.h"
#include "supervisor.h"

static void refuse_sockets(void) {
    // One of a pair of datagram sockets could still send to a named one.
    uint16_t call = begin_call(SYS_socketpair);
    load_argument(1);
    return_if(IF_ANY_BIT, SOCK_DGRAM, FAIL_WITH | EACCES);
    end_call(call, ALLOW);
    const int refused[] = {SYS_socket, SYS_bind, SYS_connect, SYS_listen};
    return_if_among(refused, COUNT(refused), FAIL_WITH | EACCES);
}

static const struct handler HANDLERS[] = {{0}};

const struct call_group SOCKET_CALLS = {
    .handlers = HANDLERS, .rules = refuse_sockets, .rules_without_supervisor = refuse_sockets};
