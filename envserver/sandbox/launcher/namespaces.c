// The two kinds that have a root of their own.
//
//   --without NAME      the host lacks this, by its name in probe.c
//   --sockets FOLDER    with no network namespace, where the supervisor mounts memory of its own

#include <errno.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../guest/bpf.h"
#include "launcher.h"
#include "supervisor.h"

enum { DAC_OVERRIDE = 1, SYS_PTRACE = 19 };

bool is_missing(const char *name) {
    EACH_OPTION(option)
        if (is(option, "--without") && !strcmp(option->first, name)) return true;
    return false;
}

static void raise_loopback(void) {
    struct ifreq request = {.ifr_name = "lo"};
    int fd = check(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "opening a socket", "");
    if (ioctl(fd, SIOCGIFFLAGS, &request) == 0 && request.ifr_flags & IFF_UP) return; // in gVisor
    request.ifr_flags = IFF_UP;
    check(ioctl(fd, SIOCSIFFLAGS, &request), "raising the loopback interface", "");
}

// A filter cannot read an address, so only pairs that are connected for good remain.
static void refuse_unix_sockets(void) {
    begin_filter();
    uint16_t call = begin_call(SYS_socket);
    load_argument(0);
    return_if(IF_EQUAL, AF_UNIX, FAIL_WITH | EACCES);
    end_call(call, ALLOW);
    call = begin_call(SYS_socketpair);
    load_argument(1);
    return_if(IF_ANY_BIT, SOCK_DGRAM, FAIL_WITH | EACCES);
    end_call(call, ALLOW);
    check(install_filter(end_filter(ALLOW), 0), "installing the seccomp filter", "");
}

static int unless_missing(const char *name, int flag) { return is_missing(name) ? 0 : flag; }

static void enter_own_root(void) {
    bool shares_mounts = is_missing("mount namespaces");
    join_cgroups();
    if (!is_missing("cgroup namespaces"))
        check(unshare(CLONE_NEWCGROUP), "making a cgroup namespace", "");
    if (!shares_mounts) open_sources(); // the sandbox's own user may have no way to them
    become_owner();
    if (shares_mounts)
        check(chroot("."), "changing root", "");
    else
        enter_root();
    check(chdir("/"), "entering the new root", "");
}

static _Noreturn void become_guest(void) {
    enter_own_root();
    if (!is_missing("UTS namespaces"))
        check(sethostname("sandbox", strlen("sandbox")), "setting the host name", "");
    if (is_missing("network namespaces"))
        enter_supervision();
    else
        raise_loopback();
    check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "refusing new privileges", "");
    if (is_missing("IPC namespaces")) refuse_shared_ipc();
    if (is_missing("abstract socket namespaces")) refuse_unix_sockets();
    become_sandbox_user();
    run_command();
}

// It binds sockets for commands, so it has their rights. Root's commands may take any id.
static void become_supervisor(void) {
    check(unshare(CLONE_NEWNS), "making namespaces", "");
    become_owner();
    make_mounts_private();
    struct option *sockets = required_option("--sockets");
    mount_memory(sockets->first, "1m");
    sockets->fd = open_path(sockets->first);
    become_sandbox_user();
    keep_only_capabilities(getuid() == 0 ? 1 << DAC_OVERRIDE | 1 << SYS_PTRACE : 0);
}

// The supervisor shares only the user namespace, so no command can see it.
static pid_t start_under_supervisor(int namespaces) {
    pid_t supervisor = fork_with_mapped_ids(0);
    if (supervisor) return supervisor;
    plan_supervision(GROUPS(&SOCKET_CALLS));
    pid_t guest = check(syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0), "making namespaces", "");
    if (!guest) become_guest();
    become_supervisor();
    supervise(guest, "");
}

pid_t start_in_namespaces(void) {
    mount_erofs_layers();
    int own = unless_missing("IPC namespaces", CLONE_NEWIPC) |
              unless_missing("UTS namespaces", CLONE_NEWUTS);
    if (is_missing("network namespaces"))
        return start_under_supervisor(CLONE_NEWNS | CLONE_NEWPID | own);
    pid_t guest;
    if (is_missing("mount namespaces")) {
        make_stage();
        guest = fork_and_map_ids_later(CLONE_NEWNET | own, mount_root_on_stage);
    } else {
        guest = fork_with_mapped_ids(CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | own);
    }
    if (!guest) become_guest();
    return guest;
}

pid_t start_beside_root(void) {
    mount_erofs_layers();
    pid_t pid = fork_with_mapped_ids(CLONE_NEWNS);
    if (pid) return pid;
    join_cgroups();
    unshare(CLONE_NEWCGROUP); // the program is the host's own, so it may do without
    open_sources();
    become_owner();
    mount_root_beside_host();
    run_command();
}
