// `--kind probe` tries what a sandbox in namespaces uses, each thing in a process of its own. For
// each that fails, it prints a line with the reason, and then `missing NAME`.
//
// It takes the options for one id, a `--storage`, and a `--layer` that holds the folder `folder`.

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher.h"

static struct sockaddr_un address = {AF_UNIX, ""};
static char hosts_mounts[64];

static void require(bool holds, const char *step) {
    errno = ENOSYS;
    check(holds ? 0 : -1, step, "");
}

static bool succeeded(pid_t pid) {
    int status;
    return waitpid(pid, &status, 0) == pid && status == 0;
}

static bool works(const char *name, int namespaces, void (*inside)(void)) {
    pid_t outer = check(fork(), "forking", "");
    if (!outer) {
        dup2(STDOUT_FILENO, STDERR_FILENO);
        pid_t inner = fork_with_mapped_ids(namespaces);
        if (inner) _exit(!succeeded(inner));
        open_sources();
        become_owner();
        if (inside) inside();
        _exit(0);
    }
    if (succeeded(outer)) return true;
    dprintf(STDOUT_FILENO, "missing %s\n", name);
    return false;
}

static void name_mounts(char name[64]) {
    if (readlink("/proc/self/ns/mnt", name, 63) < 0) *name = '\0';
}

// An old gVisor takes the flag, and does nothing.
static void have_own_mounts(void) {
    char own[64] = "";
    name_mounts(own);
    require(strcmp(own, hosts_mounts), "leaving the host's mounts");
}

static void mount_proc(void) {
    check(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL), "mounting",
          "/proc");
}

static void mount_something(void) {
    make_mounts_private();
    mount_memory("/dev", "1m");
}

// The host's own would let sandboxes open each other's, since all have one id.
static void mount_own_terminals(void) {
    have_own_mounts();
    make_mounts_private();
    mount_terminals("/dev");
}

static void overlay_on_memory(void) {
    find_option("--storage")->name = "--unused";
    make_mounts_private();
    mount_overlay("/dev");
}

// Some file systems take the mount, and then cannot mark a deletion or a replaced folder.
static void overlay_on_storage(void) {
    make_mounts_private();
    mount_overlay("/dev");
    check(rmdir("/dev/folder"), "deleting in an overlay", "");
    check(mkdir("/dev/folder", 0755), "replacing a folder in an overlay", "");
}

static void listen_abstractly(void) {
    int fd = check(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "opening a socket", "");
    unsigned long long number = 0;
    check(getrandom(&number, sizeof number, 0), "naming a socket", "");
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "envserver-%llx", number);
    check(bind(fd, (void *)&address, sizeof address), "naming a socket", "");
    check(listen(fd, 1), "listening", "");
}

static void miss_that_listener(void) {
    int fd = check(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "opening a socket", "");
    bool refused = connect(fd, (void *)&address, sizeof address) < 0 && errno == ECONNREFUSED;
    require(refused, "leaving the host's abstract sockets");
}

static bool can_fork(void) {
    pid_t pid = fork();
    if (!pid) _exit(0); // it counts until it is waited for
    return pid > 0;
}

static void fork_once_only(void) {
    check(setrlimit(RLIMIT_NPROC, &(struct rlimit){2, 2}), "limiting processes", "");
    require(can_fork() && !can_fork(), "counting one namespace's processes");
}

// With a process of the same user in another namespace, which must not count.
static void try_process_counts(void) {
    int ends[2];
    char unused;
    check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "making a socket", "");
    pid_t neighbour = fork_with_mapped_ids(0);
    close(ends[!neighbour]);
    if (!neighbour) {
        become_owner();
        _exit(write(ends[0], "", 1) < 0 || read(ends[0], &unused, 1) < 0);
    }
    check(read(ends[1], &unused, 1), "waiting", "");
    works("process counts", 0, fork_once_only);
    close(ends[1]);
    waitpid(neighbour, NULL, 0);
}

static void call_statx(void) {
    char status[256];
    long result = syscall(SYS_statx, AT_FDCWD, "/", AT_NO_AUTOMOUNT, 0, status);
    if (errno == EINVAL) check(result, "calling statx", "");
}

static void find_memory_shares(void) {
    check(access("/proc/self/smaps_rollup", F_OK), "finding", "/proc/self/smaps_rollup");
}

static void see_peer_close(void) {
    int ends[2];
    check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "making a socket", "");
    close(ends[1]);
    require(poll(&(struct pollfd){.fd = ends[0], .events = POLLRDHUP}, 1, 0), "seeing a socket close");
}

static void try_mounts(void) {
    name_mounts(hosts_mounts);
    if (!works("CLONE_NEWNS", CLONE_NEWNS, NULL)) return;
    works("terminals", CLONE_NEWNS, mount_own_terminals);
    if (!works("mount namespaces", CLONE_NEWNS, have_own_mounts)) return;
    if (!works("mounts", CLONE_NEWNS, mount_something)) return;
    works("proc", CLONE_NEWNS | CLONE_NEWPID, mount_proc);
    if (!works("upper layers", CLONE_NEWNS, overlay_on_storage))
        works("overlays", CLONE_NEWNS, overlay_on_memory);
}

pid_t start_probe(void) {
    pid_t pid = check(fork(), "forking", "");
    if (pid) return pid;
    if (!works("user namespaces", 0, NULL) || !works("pid namespaces", CLONE_NEWPID, NULL)) _exit(0);
    try_mounts();
    works("IPC namespaces", CLONE_NEWIPC, NULL);
    works("UTS namespaces", CLONE_NEWUTS, NULL);
    works("cgroup namespaces", CLONE_NEWCGROUP, NULL);
    works("statx", 0, call_statx);
    works("smaps_rollup", 0, find_memory_shares);
    works("POLLRDHUP", 0, see_peer_close);
    try_process_counts();
    listen_abstractly();
    if (works("network namespaces", CLONE_NEWNET, NULL))
        works("abstract socket namespaces", CLONE_NEWNET, miss_that_listener);
    _exit(0);
}
