// Installs the filter for the chosen groups of calls, and passes each question to its handler.

#include "supervisor.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../guest/bpf.h"
#include "../guest/descriptors.h"
#include "launcher.h"

enum { NEW_LISTENER = 8, WAIT_KILLABLY = 32, PIDFD_OPEN = 434, MOST_GROUPS = 16 };
enum { SUPERVISORS_END, GUESTS_END };
static const unsigned RECEIVE = 0xc0502100;

struct supervised supervised;
static const struct call_group *chosen[MOST_GROUPS + 1];
static int ends[2];

#define EACH_GROUP(group) for (const struct call_group **group = chosen; *group; group++)
#define EACH_HANDLER(handler, group) \
    for (const struct handler *handler = (group)->handlers; handler->handle; handler++)

void plan_supervision(const struct call_group *const *groups) {
    for (size_t i = 0; i < MOST_GROUPS && groups[i]; i++) chosen[i] = groups[i];
    check(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), "making a socket", "");
}

// The guest measures sockets' buffers through one. Its own filter then refuses them to commands.
static void allow_socket_diagnostics(void) {
    enum { NETLINK_SOCK_DIAG = 4 };
    uint16_t call = begin_call(SYS_socket);
    load_argument(0);
    uint16_t family = begin_call(AF_NETLINK);
    load_argument(2);
    return_if(IF_EQUAL, NETLINK_SOCK_DIAG, ALLOW);
    leave_call(family);
    leave_call(call);
}

// Linux refuses a second listener only while the first is open. So a command that outlived the
// supervisor could answer its own calls, since the newest filter's listener is the one asked.
static void refuse_other_listeners(void) {
    uint16_t call = begin_call(SYS_seccomp);
    load_argument(1);
    return_if(IF_ANY_BIT, NEW_LISTENER, FAIL_WITH | EBUSY);
    end_call(call, ALLOW);
}

static int install_with_listener(void) {
    begin_filter();
    refuse_other_listeners();
    allow_socket_diagnostics();
    EACH_GROUP(group) {
        if ((*group)->rules) (*group)->rules();
        EACH_HANDLER(handler, *group) {
            if (handler->rule)
                handler->rule(handler->call);
            else
                return_if(IF_EQUAL, handler->call, ASK_SUPERVISOR);
        }
    }
    struct filter filter = end_filter(ALLOW);
    int listener = install_filter(filter, NEW_LISTENER | WAIT_KILLABLY);
    if (listener < 0 && errno == EINVAL) // before Linux 5.19
        listener = install_filter(filter, NEW_LISTENER);
    return listener;
}

static void install_without_listener(void) {
    begin_filter();
    allow_socket_diagnostics();
    EACH_GROUP(group) {
        check((*group)->rules_without_supervisor ? 0 : -1, "asking for seccomp notification", "");
        (*group)->rules_without_supervisor();
    }
    check(install_filter(end_filter(ALLOW), 0), "installing the seccomp filter", "");
}

void enter_supervision(void) {
    close(ends[SUPERVISORS_END]);
    check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "refusing new privileges", "");
    int listener = install_with_listener();
    if (listener < 0) {
        install_without_listener();
    } else {
        bool sent = send_descriptors(ends[GUESTS_END], &listener, 1);
        check(sent ? 0 : -1, "calling the supervisor", "");
        close(listener);
    }
    close(ends[GUESTS_END]);
}

int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000ll + now.tv_nsec / 1000000;
}

static long handle(const struct question *question) {
    EACH_GROUP(group)
        EACH_HANDLER(handler, *group)
            if (handler->call == question->call) return handler->handle(question);
    return -ENOSYS;
}

static int tend_groups(void) {
    int shortest = -1;
    EACH_GROUP(group) {
        int wait = (*group)->tend ? (*group)->tend() : -1;
        if (wait >= 0 && (shortest < 0 || wait < shortest)) shortest = wait;
    }
    return shortest;
}

_Noreturn void supervise(pid_t guest, const char *folder) {
    static char real_folder[PATH_MAX];
    close(ends[GUESTS_END]);
    // Commands may have our user id.
    check(prctl(PR_SET_DUMPABLE, 0), "refusing tracers", "");
    // A root is named without links, and only the host's root can reach it.
    if (find_option("--root") || !*folder)
        snprintf(real_folder, sizeof real_folder, "%s", folder);
    else
        check(realpath(folder, real_folder) ? 0 : -1, "opening", folder);
    supervised = (struct supervised){guest, real_folder, receive_descriptor(ends[SUPERVISORS_END])};
    if (supervised.listener < 0) { // the guest needs none, or has said why it failed
        waitpid(guest, NULL, 0);
        _exit(0);
    }
    struct pollfd events[] = {
        {.fd = supervised.listener, .events = POLLIN},
        {.fd = syscall(PIDFD_OPEN, guest, 0), .events = POLLIN},
    };
    check(events[1].fd, "watching the guest", "");
    for (;;) {
        if (poll(events, COUNT(events), tend_groups()) <= 0) continue;
        if (events[1].revents || events[0].revents & POLLHUP) _exit(0);
        struct question question = {0};
        // It fails if the caller has just died.
        if (ioctl(supervised.listener, RECEIVE, &question) == 0) answer(&question, handle(&question));
    }
}

void fork_under_supervisor(const struct call_group *const *groups, const char *folder) {
    plan_supervision(groups);
    pid_t guest = check(fork(), "forking", "");
    if (guest) supervise(guest, folder);
    enter_supervision();
}
