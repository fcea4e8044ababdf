// The system calls that a sandbox may not make.

#include <errno.h>
#include <sched.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "launcher.h"

// From <linux/filter.h>, <linux/seccomp.h> and <linux/audit.h>, which a musl toolchain may lack.
#if defined(__x86_64__)
#define ARCHITECTURE 0xc000003e
#elif defined(__aarch64__)
#define ARCHITECTURE 0xc00000b7
#else
#error "only x86-64 and AArch64 are supported"
#endif
enum { LOAD = 0x20, IF_EQUAL = 0x15, IF_AT_LEAST = 0x35, IF_ANY_BIT = 0x45, RETURN = 0x06 };
enum { NUMBER_AT = 0, ARCHITECTURE_AT = 4, ARGUMENTS_AT = 16 };
enum { ALLOW = 0x7fff0000, FAIL_WITH = 0x00050000, FILTER_MODE = 2, NETLINK_ROUTING = 0 };
struct instruction {
    uint16_t code;
    uint8_t skip_if_true, skip_if_false;
    uint32_t value;
};

#define COUNT(array) (sizeof(array) / sizeof *(array))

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

// The guest is process 1 and shares the commands' user id, so these would work on it.
static const int FORBIDDEN_ON_THE_GUEST[] = {
    SYS_prlimit64, SYS_sched_setaffinity, SYS_sched_setattr, SYS_sched_setparam,
    SYS_sched_setscheduler,
};

// From here on, numbers are the same on every architecture and calls are unknown until listed,
// so a new kernel opens nothing. That covers io_uring, the new mount calls and clone3, whose
// flags a filter cannot see; C libraries fall back to clone.
enum { FIRST_RECENT_CALL = 424 };
static const int RECENT_ALLOWED[] = {
    424, // pidfd_send_signal
    434, // pidfd_open
    436, // close_range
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

static struct instruction program[256];
static uint16_t length;

static void emit(uint16_t code, uint32_t value) {
    program[length++] = (struct instruction){.code = code, .value = value};
}

static void load_argument(int index) { emit(LOAD, ARGUMENTS_AT + 8 * index); }

static void return_if(uint16_t test, uint32_t value, uint32_t verdict) {
    program[length++] = (struct instruction){test, 0, 1, value};
    emit(RETURN, verdict);
}

static void return_unless(uint16_t test, uint32_t value, uint32_t verdict) {
    program[length++] = (struct instruction){test, 1, 0, value};
    emit(RETURN, verdict);
}

// The instructions up to `end_call` apply to this call only.
static uint16_t begin_call(int number) {
    emit(IF_EQUAL, number);
    return length;
}

static void end_call(uint16_t start, uint32_t otherwise) {
    emit(RETURN, otherwise);
    program[start - 1].skip_if_false = length - start;
}

static void filter_arguments(void) {
    uint16_t call = begin_call(SYS_clone);
    load_argument(0);
    return_if(IF_ANY_BIT, NEW_NAMESPACE, FAIL_WITH | EPERM);
    end_call(call, ALLOW);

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

    for (size_t i = 0; i < COUNT(FORBIDDEN_ON_THE_GUEST); i++) {
        call = begin_call(FORBIDDEN_ON_THE_GUEST[i]);
        load_argument(0);
        return_if(IF_EQUAL, 1, FAIL_WITH | EPERM);
        end_call(call, ALLOW);
    }
    call = begin_call(SYS_setpriority);
    load_argument(0);
    return_if(IF_EQUAL, PRIO_USER, FAIL_WITH | EPERM);
    load_argument(1);
    return_if(IF_EQUAL, 1, FAIL_WITH | EPERM);
    end_call(call, ALLOW);
}

void install_seccomp_filter(void) {
    emit(LOAD, ARCHITECTURE_AT);
    return_unless(IF_EQUAL, ARCHITECTURE, FAIL_WITH | ENOSYS);
    emit(LOAD, NUMBER_AT);
    for (size_t i = 0; i < COUNT(RECENT_ALLOWED); i++) return_if(IF_EQUAL, RECENT_ALLOWED[i], ALLOW);
    return_if(IF_AT_LEAST, FIRST_RECENT_CALL, FAIL_WITH | ENOSYS);
    for (size_t i = 0; i < COUNT(FORBIDDEN); i++)
        return_if(IF_EQUAL, FORBIDDEN[i], FAIL_WITH | EPERM);
    // It would fill the disk between two polls. Callers fall back to writing.
    return_if(IF_EQUAL, SYS_fallocate, FAIL_WITH | EOPNOTSUPP);
    filter_arguments();
    emit(RETURN, ALLOW);

    struct {
        uint16_t length;
        struct instruction *program;
    } filter = {length, program};
    check(prctl(PR_SET_SECCOMP, FILTER_MODE, &filter), "installing the seccomp filter", "");
}
