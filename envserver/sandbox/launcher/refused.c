// What Landlock leaves open and the supervisor does not answer. It is a filter of its own, since a
// refusal then prevails over whatever the supervisor's filter says of the same call.

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include "../guest/bpf.h"
#include "launcher.h"

enum { OPENAT2 = 437 };
enum { TYPE_INTO_TERMINAL = 0x5412, FIRST_TERMINAL_IOCTL = 0x5400, LAST_TERMINAL_IOCTL = 0x54ff };
static const uint32_t PTY_IOCTLS[] = {0x80045430, 0x40045431, 0x802c542a, 0x402c542b, 0x402c542c};

static const int REFUSED[] = {
    SYS_fchown, SYS_fchownat,
    SYS_truncate, // Landlock sees it only from version 3; ftruncate needs a file open for writing
    SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
    SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink,
    SYS_inotify_add_watch, // it would tell of the names in other folders
#ifdef SYS_chown
    SYS_chown, SYS_lchown,
#endif
};
// With this error, programs that copy files carry on.
static const int UNSUPPORTED[] = {
    SYS_setxattr,    SYS_lsetxattr,    SYS_fsetxattr,    SYS_getxattr,  SYS_lgetxattr,
    SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
};

// Before version 3, Landlock lets a file be emptied by opening it with O_TRUNC and not for writing.
// Both bits of the mode together ask for no access, so any version allows that on any file. Yet it
// is enough for ioctls, as on another's terminal.
static void filter_open_flags(int number, int argument) {
    uint16_t call = begin_call(number);
    load_argument(argument);
    return_unless(IF_ANY_BIT, O_TRUNC | O_WRONLY | O_RDWR, ALLOW);
    return_unless(IF_ANY_BIT, O_WRONLY | O_RDWR, FAIL_WITH | EACCES);
    return_unless(IF_ANY_BIT, O_WRONLY, ALLOW);
    return_unless(IF_ANY_BIT, O_RDWR, ALLOW);
    end_call(call, FAIL_WITH | EACCES);
}

static void filter_arguments(void) {
    filter_open_flags(SYS_openat, 2);
#ifdef SYS_open
    filter_open_flags(SYS_open, 1);
#endif

    // Other requests change a file that is only open for reading, as chattr does.
    uint16_t call = begin_call(SYS_ioctl);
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

void refuse_what_landlock_misses(void) {
    begin_filter();
    return_if(IF_EQUAL, OPENAT2, FAIL_WITH | ENOSYS); // a filter cannot see its flags
    return_if_among(REFUSED, COUNT(REFUSED), FAIL_WITH | EPERM);
    return_if_among(UNSUPPORTED, COUNT(UNSUPPORTED), FAIL_WITH | EOPNOTSUPP);
    filter_arguments();
    check(install_filter(end_filter(ALLOW), 0), "installing the seccomp filter", "");
}
