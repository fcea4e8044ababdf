#include "forks.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bpf.h"
#include "descriptors.h"
#include "jobs.h"
#include "tree.h"

// Enough to compute, to import and to use the three streams. None of them can leave a trace for
// the next fork, or reach the parent: they make no file, process, thread, socket or signal.
static const int HARMLESS[] = {
    SYS_read,          SYS_write,        SYS_readv,           SYS_writev,
    SYS_pread64,       SYS_lseek,        SYS_close,           SYS_dup,
    SYS_dup3,          SYS_fstat,        SYS_newfstatat,      SYS_statx,
    SYS_getdents64,    SYS_readlinkat,   SYS_faccessat,       SYS_getcwd,
    SYS_mmap,          SYS_munmap,       SYS_mremap,          SYS_mprotect,
    SYS_madvise,       SYS_brk,          SYS_futex,           SYS_getrandom,
    SYS_rt_sigaction,  SYS_rt_sigreturn, SYS_rt_sigprocmask,  SYS_sigaltstack,
    SYS_getitimer,     SYS_setitimer,    SYS_nanosleep,       SYS_clock_nanosleep,
    SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday,    SYS_times,
    SYS_getrusage,     SYS_sysinfo,      SYS_uname,           SYS_pselect6,
    SYS_getpid,        SYS_gettid,       SYS_getuid,          SYS_geteuid,
    SYS_getgid,        SYS_getegid,      SYS_sched_yield,     SYS_sched_getaffinity,
    SYS_exit,          SYS_exit_group,   SYS_restart_syscall,
#ifdef SYS_stat
    SYS_stat,          SYS_lstat,        SYS_access,          SYS_readlink,
    SYS_dup2,          SYS_select,       SYS_alarm,           SYS_time,
#endif
};
static const int FCNTLS[] = {F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL};
static const int IOCTLS[] = {TCGETS, 0x802c542a /* TCGETS2 */, TIOCGWINSZ, FIOCLEX, FIONCLEX};
static const int ITSELF[] = {0};

static int warm_parent = -1;
static pid_t live_fork;
static uint64_t ended_fork_cpu_us;

static void allow_with(int number, int argument, const int *values, size_t count) {
    uint16_t call = begin_call(number);
    load_argument(argument);
    return_if_among(values, count, ALLOW);
    end_call(call, END_PROCESS);
}

static void allow_reading(int number, int flags_argument) {
    uint16_t call = begin_call(number);
    load_argument(flags_argument);
    return_if(IF_ANY_BIT, O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, END_PROCESS);
    end_call(call, ALLOW);
}

// Any other call ends the fork. An error could be caught, and so could change its result.
static struct filter build_filter(void) {
    begin_filter();
    return_if_among(HARMLESS, COUNT(HARMLESS), ALLOW);
    allow_reading(SYS_openat, 2);
#ifdef SYS_open
    allow_reading(SYS_open, 1);
#endif
    allow_with(SYS_fcntl, 1, FCNTLS, COUNT(FCNTLS));
    allow_with(SYS_ioctl, 1, IOCTLS, COUNT(IOCTLS));
    allow_with(SYS_prlimit64, 0, ITSELF, COUNT(ITSELF));
    return end_filter(END_PROCESS);
}

bool connect_warm_parent(int *input) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) return false;
    close_fd(&warm_parent);
    close_fd(input);
    warm_parent = ends[0];
    *input = ends[1];
    struct filter filter = build_filter();
    return write(warm_parent, &(int32_t){SYS_clone}, sizeof(int32_t)) > 0 &&
           write(warm_parent, filter.program, filter.length * INSTRUCTION_BYTES) > 0;
}

bool has_warm_parent(void) { return warm_parent >= 0; }

// It waits, since the parent has nothing else to do and its forks cannot reach it.
pid_t fork_warm_parent(const int streams[3], void (*reap)(void)) {
    if (live_fork) {
        kill(live_fork, SIGKILL);
        waitid(P_PID, live_fork, &(siginfo_t){0}, WEXITED | WNOWAIT);
        reap();
    }
    pid_t pid;
    if (!live_fork && send_descriptors(warm_parent, streams, 3) &&
        read(warm_parent, &pid, sizeof pid) == sizeof pid && pid > 1)
        return live_fork = pid;
    errno = ECHILD;
    return -1;
}

bool is_fork(pid_t pid) { return pid == live_fork; }

void note_exit(pid_t pid, const struct rusage *usage) {
    if (!is_fork(pid)) return;
    live_fork = 0;
    ended_fork_cpu_us = cpu_microseconds(usage);
}

struct usage_report measure_fork(void) {
    struct process fork;
    if (!live_fork || !read_process(live_fork, "stat", &fork))
        return (struct usage_report){.cpu_us = ended_fork_cpu_us};
    return (struct usage_report){
        .cpu_us = fork.cpu_us,
        .processes = is_alive(&fork),
        .runnable = wants_to_run(fork.state),
    };
}
