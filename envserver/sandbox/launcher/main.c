// launcher OPTION... -- COMMAND [ARGUMENT...]     with the channel as descriptors 0, 1 and 2
//
//   --kind namespaces      run the guest in a root of its own
//          beside          run a program of the host, with that root at /tmp/root and
//                          --box FOLDER at /tmp/box
//          owner           run a program of the host as the owner of the sandboxes' files
//          landlock        run the guest with no namespace
//          chroot          the same, in a root folder and under an id of its own
//          plain           run a program of the host as it is
//          probe           run no command, and print what the host lacks
//   --until exit           there is no channel; end as the command does
//   --grace-ms N           how long the command may take to end once the channel has closed
//   --pass N               give the command N more descriptors
//   --lock FOLDER          wait until no earlier launcher uses this folder
//
//   --cgroup FOLDER        make this cgroup, and remove it at the end
//   --set FILE VALUE       set one of its limits
//   --join FILE            move the command into it
//   --max-processes N, --nice N     in place of the cgroups that the host lacks
//
// ids.c, namespaces.c, root.c, landlock.c and chroot.c list the rest.

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../guest/tree.h"
#include "launcher.h"

enum { CHANNEL = 0, FIRST_PASSED = 3, CLOSE_RANGE = 436, LOOK_EVERY_MS = 500 };

static const struct {
    const char *name;
    pid_t (*start)(void);
} KINDS[] = {
    {"namespaces", start_in_namespaces}, {"beside", start_beside_root}, {"owner", start_as_owner},
    {"landlock", start_under_landlock},  {"plain", start_plainly},      {"chroot", start_in_chroot},
    {"probe", start_probe},
};

static pid_t launcher, child;

static void reap(void) {
    while (waitpid(-1, NULL, WNOHANG) > 0) continue;
}

static void clean_up(void) {
    if (getpid() != launcher) return; // children inherit this handler
    if (child > 0) {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0); // a process 1 is the last of its namespace to go
    }
    can_signal_strangers = true;
    kill_all_children(reap);
    remove_stage();
    EACH_OPTION(option)
        if (is(option, "--cgroup")) rmdir(option->first);
    if (has_children()) _exit(1);
}

static void make_cgroups(void) {
    EACH_OPTION(option) {
        if (is(option, "--cgroup")) check(mkdir(option->first, 0755), "making", option->first);
        if (is(option, "--set")) write_text(option->first, option->second);
        if (is(option, "--join"))
            option->fd = check(open(option->first, O_WRONLY | O_CLOEXEC), "opening", option->first);
    }
}

void join_cgroups(void) {
    EACH_OPTION(option)
        if (is(option, "--join")) check(write(option->fd, "0", 1), "joining", option->first);
}

_Noreturn void run_command(void) {
    struct rlimit limit;
    rlim_t most = number_of("--max-processes", 0); // counted for each user namespace
    if (most && getrlimit(RLIMIT_NPROC, &limit) == 0 && most < limit.rlim_max)
        check(setrlimit(RLIMIT_NPROC, &(struct rlimit){most, most}), "limiting processes", "");
    if (find_option("--nice")) setpriority(PRIO_PROCESS, 0, number_of("--nice", 0));
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    check(execv(plan.command[0], plan.command), "starting", plan.command[0]);
    _exit(1);
}

pid_t start_plainly(void) {
    pid_t pid = check(fork(), "forking", "");
    if (pid) return pid;
    join_cgroups();
    run_command();
}

static void lock_folder(void) {
    const struct option *option = find_option("--lock");
    if (!option) return;
    int fd = check(open(option->first, O_RDONLY | O_CLOEXEC), "opening", option->first);
    check(flock(fd, LOCK_EX), "locking", option->first);
}

static pid_t start_child(void) {
    const char *kind = required_option("--kind")->first;
    for (size_t i = 0; i < sizeof KINDS / sizeof *KINDS; i++)
        if (!strcmp(kind, KINDS[i].name)) return KINDS[i].start();
    errno = EINVAL;
    return check(-1, "reading the kind", kind);
}

static int wait_for_exit(void) {
    int status;
    check(waitpid(child, &status, 0), "waiting", "");
    child = 0;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

static bool has_child_ended(void) {
    siginfo_t ended = {0};
    return waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT) < 0 || ended.si_pid;
}

// Returns when the child has ended, or after `most_ms` with no news, or when `channel` closes.
static void wait_for_child(int signals, int channel, int most_ms) {
    struct pollfd events[] = {{.fd = signals, .events = POLLIN}, {.fd = channel, .events = POLLRDHUP}};
    struct signalfd_siginfo unused;
    while (!has_child_ended()) {
        if (poll(events, 2, most_ms) == 0 || events[1].revents) return;
        if (read(signals, &unused, sizeof unused) < 0 && errno != EAGAIN) return;
    }
}

// An old gVisor tells of a closed socket only when it is used, and the data are the guest's.
static void wait_for_host_by_trying(int signals) {
    while (!has_child_ended() && (send(CHANNEL, "", 0, MSG_NOSIGNAL | MSG_DONTWAIT) == 0 || errno == EAGAIN))
        wait_for_child(signals, -1, LOOK_EVERY_MS);
    shutdown(CHANNEL, SHUT_WR);
    char unused[4096];
    do poll(&(struct pollfd){.fd = CHANNEL, .events = POLLIN}, 1, -1);
    while (errno = 0, recv(CHANNEL, unused, sizeof unused, MSG_DONTWAIT) > 0 || errno == EAGAIN);
}

// Returns when the host has closed the channel, or has died.
static void wait_for_host(void) {
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    int signals = check(signalfd(-1, &children, SFD_NONBLOCK), "watching the sandbox", "");
    if (is_missing("POLLRDHUP")) {
        wait_for_host_by_trying(signals);
    } else {
        wait_for_child(signals, CHANNEL, -1);
        // If the guest died, the host learns it now, and can still ask the cgroups why.
        shutdown(CHANNEL, SHUT_WR);
        poll(&(struct pollfd){.fd = CHANNEL, .events = POLLRDHUP}, 1, -1);
    }
    wait_for_child(signals, -1, number_of("--grace-ms", 0));
}

static void close_from(int first) {
    if (syscall(CLOSE_RANGE, first, ~0u, 0) == 0) return;
    DIR *open_files = opendir("/proc/self/fd");
    check(open_files ? 0 : -1, "listing open files", "");
    for (struct dirent *entry; (entry = readdir(open_files));) {
        int fd = atoi(entry->d_name);
        if (fd >= first && fd != dirfd(open_files)) close(fd);
    }
    closedir(open_files);
}

int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "measure")) return measure_folders(argv + 2);
    if (argc > 1 && !strcmp(argv[1], "copy")) return copy_layer(argv + 2);
    if (argc > 1 && !strcmp(argv[1], "tsc")) return print_tsc_rate();
    if (argc > 1 && !strcmp(argv[1], "loopback")) return check_loopback();
    if (argc > 2 && !strcmp(argv[1], "relay")) return relay(argv + 2);
    read_plan(argv + 1);
    // `Launcher` passes this option, and not every Python lets it start our session.
    if (find_option("--pass")) setsid();
    int first_closed = FIRST_PASSED + number_of("--pass", 0);
    close_from(first_closed);
    signal(SIGCHLD, SIG_DFL);
    umask(022);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    launcher = getpid();
    atexit(clean_up);

    lock_folder();
    make_cgroups();
    child = start_child();
    for (int fd = FIRST_PASSED; fd < first_closed; fd++) close(fd);
    if (find_option("--until")) return wait_for_exit();
    wait_for_host();
    return 0;
}
