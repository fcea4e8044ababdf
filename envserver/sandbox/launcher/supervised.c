// What Landlock leaves open. Each such call is refused, or is put to the supervisor.

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "../guest/bpf.h"
#include "launcher.h"

enum { NEW_LISTENER = 8, WAIT_KILLABLY = 32, OPENAT2 = 437, FCHMODAT2 = 452, PIDFD_OPEN = 434 };
enum { TYPE_INTO_TERMINAL = 0x5412, FIRST_TERMINAL_IOCTL = 0x5400, LAST_TERMINAL_IOCTL = 0x54ff };
static const uint32_t PTY_IOCTLS[] = {0x80045430, 0x40045431, 0x802c542a, 0x402c542b, 0x402c542c};

static const int REFUSED[] = {
    SYS_connect, SYS_bind, SYS_fchown, SYS_fchownat,
    SYS_truncate, // Landlock sees it only from version 3; ftruncate needs a file open for writing
    SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
    SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink,
    SYS_inotify_add_watch, // it would tell of the names in other folders
#ifdef SYS_chown
    SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat,
#endif
};
// With this error, programs that copy files carry on.
static const int UNSUPPORTED[] = {
    SYS_setxattr,    SYS_lsetxattr,    SYS_fsetxattr,    SYS_getxattr,  SYS_lgetxattr,
    SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
};
static const int ON_FILES[] = {
    SYS_fchmod, SYS_fchmodat, SYS_utimensat,
#ifdef SYS_chmod
    SYS_chmod,
#endif
};
// Their first argument is a pid, or 0 for the caller.
static const int ON_PROCESSES[] = {
    SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, PIDFD_OPEN,
    SYS_prlimit64, SYS_sched_setaffinity, SYS_sched_setattr, SYS_sched_setparam,
    SYS_sched_setscheduler,
};

static void ask_unless_about_itself(int number, int argument) {
    uint16_t call = begin_call(number);
    load_argument(argument);
    return_if(IF_EQUAL, 0, ALLOW);
    end_call(call, ASK_SUPERVISOR);
}

// Before version 3, Landlock lets a file be emptied by opening it with O_TRUNC and not for writing.
static void truncate_only_to_write(int number, int argument) {
    uint16_t call = begin_call(number);
    load_argument(argument);
    return_unless(IF_ANY_BIT, O_TRUNC, ALLOW);
    return_unless(IF_ANY_BIT, O_WRONLY | O_RDWR, FAIL_WITH | EACCES);
    return_unless(IF_ANY_BIT, O_WRONLY, ALLOW);
    return_unless(IF_ANY_BIT, O_RDWR, ALLOW);
    end_call(call, FAIL_WITH | EACCES); // both bits together ask for no access at all
}

static void filter_arguments(void) {
    truncate_only_to_write(SYS_openat, 2);
#ifdef SYS_open
    truncate_only_to_write(SYS_open, 1);
#endif

    // One of a pair of datagram sockets could still send to a named one.
    uint16_t call = begin_call(SYS_socketpair);
    load_argument(1);
    return_if(IF_ANY_BIT, SOCK_DGRAM, FAIL_WITH | EACCES);
    end_call(call, ALLOW);

    // Others change a file that is only open for reading, as chattr does.
    call = begin_call(SYS_ioctl);
    load_argument(1);
    return_if(IF_EQUAL, TYPE_INTO_TERMINAL, FAIL_WITH | EPERM);
    for (size_t i = 0; i < COUNT(PTY_IOCTLS); i++) return_if(IF_EQUAL, PTY_IOCTLS[i], ALLOW);
    return_unless(IF_AT_LEAST, FIRST_TERMINAL_IOCTL, FAIL_WITH | ENOTTY);
    return_if(IF_AT_LEAST, LAST_TERMINAL_IOCTL, FAIL_WITH | ENOTTY);
    end_call(call, ALLOW);

    call = begin_call(SYS_fcntl);
    load_argument(1);
    return_if(IF_EQUAL, F_SETOWN, FAIL_WITH | EPERM);
    return_if(IF_EQUAL, F_SETLEASE, FAIL_WITH | EPERM);
    end_call(call, ALLOW);
}

// Returns the descriptor on which the supervisor is asked.
int install_supervised_filter(void) {
    begin_filter();
    return_if(IF_EQUAL, SYS_socket, FAIL_WITH | EACCES);
    return_if(IF_EQUAL, FCHMODAT2, FAIL_WITH | ENOSYS);
    return_if(IF_EQUAL, OPENAT2, FAIL_WITH | ENOSYS); // a filter cannot see its flags
    for (size_t i = 0; i < COUNT(REFUSED); i++) return_if(IF_EQUAL, REFUSED[i], FAIL_WITH | EPERM);
    for (size_t i = 0; i < COUNT(UNSUPPORTED); i++)
        return_if(IF_EQUAL, UNSUPPORTED[i], FAIL_WITH | EOPNOTSUPP);
    for (size_t i = 0; i < COUNT(ON_FILES); i++) return_if(IF_EQUAL, ON_FILES[i], ASK_SUPERVISOR);
    for (size_t i = 0; i < COUNT(ON_PROCESSES); i++) ask_unless_about_itself(ON_PROCESSES[i], 0);
    ask_unless_about_itself(SYS_setpriority, 1);
    filter_arguments();

    struct filter filter = end_filter(ALLOW);
    int notifications = install_filter(filter, NEW_LISTENER | WAIT_KILLABLY);
    if (notifications < 0 && errno == EINVAL) // before Linux 5.19
        notifications = install_filter(filter, NEW_LISTENER);
    return check(notifications, "installing the seccomp filter", "");
}
