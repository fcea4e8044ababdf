// Confines the guest to a folder, under a user id that nobody else has. The launcher's child is the
// supervisor, which stays outside, and the guest is the supervisor's child.
//
//   --root FOLDER        an absolute path with no link in it
//   --folder PATH        what the sandbox may change, and is given; as the host sees it
//   --sockets FOLDER     made outside the root, for the supervisor to bind sockets in
//   --user ID            the sandbox's user and group
//   --first-user ID      the lowest id that a sandbox can have
//
// Where there is Landlock, the options of landlock.c hold too.

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../guest/bpf.h"
#include "../guest/walk.h"
#include "launcher.h"
#include "supervisor.h"

// The guest is told this number.
enum { HOSTS_ROOT = 63 };

// These have names that all of the host's processes share.
static const int SHARED_IPC[] = {
    SYS_shmget, SYS_shmat,  SYS_shmctl, SYS_semget, SYS_semop,   SYS_semtimedop, SYS_semctl,
    SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink,
};

static uid_t user, first_user;

// A command that has outlived its launcher may be swapping names, so each file is held open.
static enum walk_step give_entry(int parent, const char *name, const struct stat *listed, void *unused) {
    (void)listed, (void)unused;
    int fd = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT) return CONTINUE;
    struct stat status;
    check(fstat(check(fd, "giving", name), &status), "giving", name);
    // Where the kernel lets it, an earlier run may have linked a file that all sandboxes share.
    if (S_ISDIR(status.st_mode) || status.st_nlink == 1 || status.st_uid >= first_user)
        check(fchownat(fd, "", user, user, AT_EMPTY_PATH), "giving", name);
    close(fd);
    return CONTINUE;
}

// Only root can change the folders above `path`. What is too deep to reach counts as a full disk.
static void give(const char *path) {
    check(lchown(path, user, user), "giving", path);
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder >= 0) walk(folder, give_entry, NULL);
}

// The kernel counts a user's processes across all containers. With room for only these two, the
// fork fails if any other has the id, even one that has taken it in the same instant.
static pid_t fork_as_only_user(void) {
    struct rlimit limit;
    check(getrlimit(RLIMIT_NPROC, &limit), "reading a limit", "");
    check(setgroups(0, NULL), "dropping groups", "");
    check(setresgid(user, user, user), "changing group", "");
    check(setresuid(user, user, 0), "changing user", "");
    check(setrlimit(RLIMIT_NPROC, &(struct rlimit){2, limit.rlim_max}), "limiting processes", "");
    pid_t pid = check(fork(), "taking a user id that no process has", "");
    check(setrlimit(RLIMIT_NPROC, &limit), "limiting processes", "");
    return pid;
}

static void leave_root_for_good(void) {
    check(setresuid(user, user, user), "changing user", "");
    // Inherited secure bits would let capabilities outlast the change.
    keep_only_capabilities(0);
}

void refuse_shared_ipc(void) {
    begin_filter();
    return_if_among(SHARED_IPC, COUNT(SHARED_IPC), FAIL_WITH | EPERM);
    check(install_filter(end_filter(ALLOW), 0), "installing the seccomp filter", "");
}

static _Noreturn void become_guest(const char *root, bool has_landlock) {
    check(setsid(), "starting a session", "");
    check(seteuid(0), "changing user", "");
    join_cgroups();
    // For /proc and terminals, which cannot be mounted inside. Commands do not inherit it.
    check(dup2(open_path("/"), HOSTS_ROOT), "opening", "/");
    check(chroot(root), "changing root", "");
    check(chdir("/"), "entering the new root", "");
    leave_root_for_good();
    enter_supervision();
    refuse_shared_ipc();
    if (has_landlock) {
        enter_landlock();
        pass_commands_ruleset();
    }
    run_command();
}

pid_t start_in_chroot(void) {
    pid_t supervisor = check(fork(), "forking", "");
    if (supervisor) return supervisor;
    const char *root = required_option("--root")->first;
    user = atol(required_option("--user")->first);
    first_user = atol(required_option("--first-user")->first);
    errno = EPERM;
    check(first_user && user >= first_user ? 0 : -1, "running a sandbox as that user", "");
    EACH_OPTION(option)
        if (is(option, "--folder")) give(option->first);
    struct option *sockets = required_option("--sockets");
    mkdir(sockets->first, 0700);
    give(sockets->first);
    sockets->fd = open_path(sockets->first);
    bool has_landlock = find_option("--read");
    if (has_landlock) check(make_landlock_rulesets() ? 0 : -1, "making a Landlock ruleset", "");

    plan_supervision(GROUPS(&PROCESS_CALLS, &SOCKET_CALLS, &ABSENT_PROC_CALLS));
    pid_t guest = fork_as_only_user();
    if (!guest) become_guest(root, has_landlock);
    leave_root_for_good();
    supervise(guest, root);
}
