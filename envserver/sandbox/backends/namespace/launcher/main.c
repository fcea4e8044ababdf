// launcher OPTION... -- GUEST [ARGUMENT...]       with the channel as descriptors 0, 1 and 2
//
//   --host-id ID           the sandbox's user and group on the host; required of root
//   --cgroup FOLDER        make this cgroup, and remove it at the end
//   --set FILE VALUE       set one of its limits
//   --join FILE            move the sandbox into it
//   --image FOLDER         the lower layer of the root
//   --layer FOLDER         a read-only layer over that, the topmost first
//   --storage FOLDER       where writes go; or to memory, with --scratch-bytes N
//   --bind SOURCE TARGET   show a part of the host, read-only
//   --hide SOURCE TARGET   cover a part of that, if it is there
//   --shm-bytes N          the size of /dev/shm
//   --max-processes N, --nice N     in place of the cgroups that the host lacks

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher.h"

enum { CHANNEL = 0, CLOSE_RANGE = 436, PIDFD_OPEN = 434, OPEN_FILES = 1024, MOST_OPEN_FILES = 4096 };
enum {
    NAMESPACES =
        CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS
};

static struct plan plan;
static pid_t sandbox; // 0 inside it

static void clean_up(void) {
    if (getpid() == 1) return; // the sandbox inherits this handler
    if (sandbox > 0) {
        kill(sandbox, SIGKILL);
        waitpid(sandbox, NULL, 0); // process 1 is the last of its namespace to go
    }
    EACH_OPTION(option, &plan)
        if (is(option, "--cgroup")) rmdir(option->first);
}

static void make_cgroups(void) {
    EACH_OPTION(option, &plan) {
        if (is(option, "--cgroup")) check(mkdir(option->first, 0755), "making", option->first);
        if (is(option, "--set")) write_text(option->first, option->second);
        if (is(option, "--join"))
            option->fd = check(open(option->first, O_WRONLY | O_CLOEXEC), "opening", option->first);
    }
}

static void raise_loopback(void) {
    struct ifreq request = {.ifr_name = "lo"};
    request.ifr_flags = IFF_UP;
    int fd = check(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "opening a socket", "");
    check(ioctl(fd, SIOCSIFFLAGS, &request), "raising the loopback interface", "");
}

static void lower_limit(int resource, rlim_t soft, rlim_t hard) {
    struct rlimit limit;
    check(getrlimit(resource, &limit), "reading a resource limit", "");
    if (hard < limit.rlim_max) limit.rlim_max = hard;
    limit.rlim_cur = soft < limit.rlim_max ? soft : limit.rlim_max;
    check(setrlimit(resource, &limit), "setting a resource limit", "");
}

static void drop_privileges(void) {
    lower_limit(RLIMIT_CORE, 0, 0);
    lower_limit(RLIMIT_NOFILE, OPEN_FILES, MOST_OPEN_FILES);
    const struct option *option;
    if ((option = find_option(&plan, "--max-processes"))) // counted for each user namespace
        lower_limit(RLIMIT_NPROC, atol(option->first), atol(option->first));
    if ((option = find_option(&plan, "--nice"))) setpriority(PRIO_PROCESS, 0, atoi(option->first));

    // The capabilities held now go with the exec, since the user is not root. None can return.
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0;) capability++;
    check(errno == EINVAL ? 0 : -1, "dropping capabilities", "");
    check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "refusing new privileges", "");
    install_seccomp_filter();
}

static _Noreturn void become_sandbox(int ids_mapped) {
    EACH_OPTION(option, &plan)
        if (is(option, "--join")) check(write(option->fd, "0", 1), "joining", option->first);
    check(unshare(CLONE_NEWCGROUP), "making a cgroup namespace", "");
    open_sources(&plan); // the sandbox's own user may have no way to them

    char unused;
    if (read(ids_mapped, &unused, 1) != 1) _exit(1);
    check(setresgid(SANDBOX_ID, SANDBOX_ID, SANDBOX_ID), "changing group", "");
    check(setresuid(SANDBOX_ID, SANDBOX_ID, SANDBOX_ID), "changing user", "");
    prctl(PR_SET_PDEATHSIG, SIGKILL);

    enter_root(&plan);
    check(sethostname("sandbox", strlen("sandbox")), "setting the host name", "");
    raise_loopback();
    drop_privileges();
    check(execv(plan.guest[0], plan.guest), "starting", plan.guest[0]);
    _exit(1);
}

static void start_sandbox(void) {
    uid_t user = geteuid();
    gid_t group = getegid();
    if (user == 0) {
        user = group = strtoul(required_option(&plan, "--host-id")->first, NULL, 10);
        errno = EPERM;
        check(user ? 0 : -1, "running a sandbox as the host's root", "");
        check(setgroups(0, NULL), "dropping groups", "");
    }
    int ids_mapped[2];
    check(pipe2(ids_mapped, O_CLOEXEC), "making a pipe", "");
    sandbox = check(syscall(SYS_clone, NAMESPACES | SIGCHLD, 0, 0, 0, 0), "making namespaces", "");
    if (sandbox == 0) {
        close(ids_mapped[1]);
        become_sandbox(ids_mapped[0]);
    }
    char proc_folder[32];
    snprintf(proc_folder, sizeof proc_folder, "/proc/%d", sandbox);
    map_ids(proc_folder, SANDBOX_ID, user, group);
    check(write(ids_mapped[1], "", 1), "waking the sandbox", "");
}

// Returns when the host has closed the channel, or has died.
static void wait_for_host(void) {
    struct pollfd events[] = {
        {.fd = CHANNEL, .events = POLLRDHUP},
        {.fd = check(syscall(PIDFD_OPEN, sandbox, 0), "watching the sandbox", ""), .events = POLLIN},
    };
    poll(events, 2, -1);
    // If the guest died, the host learns it now, and can still ask the cgroups why.
    shutdown(CHANNEL, SHUT_WR);
    poll(events, 1, -1);
}

int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "measure")) return measure_folders(argv + 2);
    if (argc > 1 && !strcmp(argv[1], "copy")) return copy_layer(argv + 2);
    check(syscall(CLOSE_RANGE, 3, ~0u, 0), "closing inherited descriptors", "");
    signal(SIGCHLD, SIG_DFL);
    umask(022);
    read_plan(&plan, argv + 1);
    atexit(clean_up);
    make_cgroups();
    start_sandbox();
    wait_for_host();
    return 0;
}
