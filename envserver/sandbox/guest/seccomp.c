#include "seccomp.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bpf.h"
#include "frames.h"
#include "settings.h"

enum { PIDFD_SEND_SIGNAL = 424, PIDFD_OPEN = 434, CLOSE_RANGE = 436, CLOSE_RANGE_UNSHARES = 2 };
enum { NETLINK_ROUTING = 0, SET_FILE_OWNER = 0x8901, SET_SOCKET_GROUP = 0x8902 };
// The older way to fallocate, which no limit on the size of files stops.
static const int RESERVE_SPACE[] = {0x40305828, 0x4030582a, 0x40305839};

static const int FORBIDDEN[] = {
    SYS_mount,       SYS_umount2,       SYS_pivot_root,        SYS_chroot,
    SYS_unshare,     SYS_setns,         SYS_name_to_handle_at, SYS_open_by_handle_at,
    SYS_bpf,         SYS_userfaultfd,   SYS_perf_event_open,   SYS_fanotify_init,
    SYS_add_key,     SYS_request_key,   SYS_keyctl,            SYS_syslog,
    SYS_init_module, SYS_finit_module,  SYS_delete_module,     SYS_kexec_load,
    SYS_reboot,      SYS_swapon,        SYS_swapoff,           SYS_acct,
    SYS_quotactl,    SYS_migrate_pages, SYS_move_pages,        SYS_ioprio_set,
#ifdef SYS_modify_ldt
    SYS_modify_ldt,
#endif
};

// The guest shares the commands' user id, so these would work on it. Linux keeps signals from a
// process 1, but gVisor does not, and not every backend has a pid namespace.
static const int FORBIDDEN_ON_THE_GUEST[] = {
    SYS_prlimit64,       SYS_sched_setaffinity,  SYS_sched_setattr,
    SYS_sched_setparam,  SYS_sched_setscheduler, SYS_tkill,
    SYS_tgkill,          SYS_rt_sigqueueinfo,    SYS_rt_tgsigqueueinfo,
};

// From here on, numbers are the same on every architecture and calls are unknown until listed,
// so a new kernel opens nothing. That covers io_uring, the new mount calls and clone3, whose
// flags a filter cannot see; C libraries fall back to clone.
enum { FIRST_RECENT_CALL = 424 };
static const int RECENT_ALLOWED[] = {
    437, // openat2
    439, // faccessat2
    441, // epoll_pwait2
    444, 445, 446, // Landlock
    449, // futex_waitv
    452, // fchmodat2
};

enum {
    NEW_NAMESPACE = CLONE_NEWNS | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                    CLONE_NEWUTS | CLONE_NEWCGROUP
};

static void filter_arguments(void) {
    uint16_t call = begin_call(SYS_clone);
    load_argument(0);
    return_if(IF_ANY_BIT, NEW_NAMESPACE, FAIL_WITH | EPERM);
    // A thread with descriptors of its own would hide them from the polls.
    return_unless(IF_ANY_BIT, CLONE_THREAD, ALLOW);
    return_if(IF_ANY_BIT, CLONE_FILES, ALLOW);
    end_call(call, FAIL_WITH | EPERM);

    // Other families reach rarely used kernel code, and vsock ignores network namespaces.
    const int makes_sockets[] = {SYS_socket, SYS_socketpair};
    for (size_t i = 0; i < COUNT(makes_sockets); i++) {
        call = begin_call(makes_sockets[i]);
        load_argument(0);
        return_if(IF_EQUAL, AF_UNIX, ALLOW);
        return_if(IF_EQUAL, AF_INET, ALLOW);
        return_if(IF_EQUAL, AF_INET6, ALLOW);
        return_unless(IF_EQUAL, AF_NETLINK, FAIL_WITH | EAFNOSUPPORT);
        load_argument(2);
        return_if(IF_EQUAL, NETLINK_ROUTING, ALLOW);
        end_call(call, FAIL_WITH | EPROTONOSUPPORT);
    }
}

static void refuse_on_guest(int number) {
    uint16_t call = begin_call(number);
    load_argument(0);
    return_if(IF_EQUAL, getpid(), FAIL_WITH | EPERM);
    end_call(call, ALLOW);
}

static void shield_guest(void) {
    pid_t guest = getpid();
    for (size_t i = 0; i < COUNT(FORBIDDEN_ON_THE_GUEST); i++)
        refuse_on_guest(FORBIDDEN_ON_THE_GUEST[i]);
    refuse_on_guest(PIDFD_OPEN);
    // Its folder in /proc serves as a descriptor too, and a filter cannot tell whose that is.
    if (guest == 1) return_if(IF_EQUAL, PIDFD_SEND_SIGNAL, ALLOW);

    uint16_t call = begin_call(SYS_kill);
    load_argument(0);
    return_if(IF_EQUAL, guest, FAIL_WITH | EPERM);
    if (guest != 1) { // -1 is everybody but process 1
        return_if(IF_EQUAL, -guest, FAIL_WITH | EPERM);
        return_if(IF_EQUAL, -1, FAIL_WITH | EPERM);
    }
    end_call(call, ALLOW);

    call = begin_call(SYS_setpriority);
    load_argument(0);
    return_if(IF_EQUAL, PRIO_USER, FAIL_WITH | EPERM);
    load_argument(1);
    return_if(IF_EQUAL, guest, FAIL_WITH | EPERM);
    end_call(call, ALLOW);

    // A file's owner is sent a signal of the caller's choice.
    call = begin_call(SYS_fcntl);
    load_argument(1);
    return_if(IF_EQUAL, F_SETOWN_EX, FAIL_WITH | EPERM);
    return_unless(IF_EQUAL, F_SETOWN, ALLOW);
    load_argument(2);
    return_if(IF_EQUAL, guest, FAIL_WITH | EPERM);
    return_if(IF_EQUAL, -guest, FAIL_WITH | EPERM);
    end_call(call, ALLOW);
    call = begin_call(SYS_ioctl);
    load_argument(1);
    return_if(IF_EQUAL, SET_FILE_OWNER, FAIL_WITH | EPERM);
    return_if(IF_EQUAL, SET_SOCKET_GROUP, FAIL_WITH | EPERM);
    return_if_among(RESERVE_SPACE, COUNT(RESERVE_SPACE), FAIL_WITH | EOPNOTSUPP);
    end_call(call, ALLOW);
}

void install_seccomp_filter(void) {
    begin_filter();
    shield_guest();
    uint16_t call = begin_call(CLOSE_RANGE);
    load_argument(2);
    return_if(IF_ANY_BIT, CLOSE_RANGE_UNSHARES, FAIL_WITH | ENOSYS); // as with a new thread
    end_call(call, ALLOW);
    return_if_among(RECENT_ALLOWED, COUNT(RECENT_ALLOWED), ALLOW);
    return_if(IF_AT_LEAST, FIRST_RECENT_CALL, FAIL_WITH | ENOSYS);
    return_if_among(FORBIDDEN, COUNT(FORBIDDEN), FAIL_WITH | EPERM);
    // It would fill the disk between two polls. Callers fall back to writing.
    return_if(IF_EQUAL, SYS_fallocate, FAIL_WITH | EOPNOTSUPP);
    // A byte in a pipe would keep a huge page that nothing counts.
    if (settings.memory_bytes) return_if(IF_EQUAL, SYS_vmsplice, FAIL_WITH | ENOSYS);
    filter_arguments();
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || install_filter(end_filter(ALLOW), 0) < 0)
        die("installing the seccomp filter");
}

// The kernel forgets the CPU time of children whose parent ignores SIGCHLD. A filter cannot read
// the new action, so every change is left undone. It reports success, or Go would not start.
int count_children(void) {
    const uint32_t left_undone = FAIL_WITH | 0;
    begin_filter();
    uint16_t call = begin_call(SYS_rt_sigaction);
    load_argument(0);
    return_unless(IF_EQUAL, SIGCHLD, ALLOW);
    load_argument(1);
    return_unless(IF_EQUAL, 0, left_undone);
    load_upper_half(1);
    return_unless(IF_EQUAL, 0, left_undone);
    end_call(call, ALLOW);
    return install_filter(end_filter(ALLOW), 0);
}
