// Who a sandbox is, inside its user namespace and on the host.
//
//   --uid-map TEXT, --gid-map TEXT   as in user_namespaces(7). The first id owns the image's files
//   --map-with FOLDER                where newuidmap is, for an ordinary user with a range of ids
//   --user ID, --group ID            of the guest, inside

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../guest/privileges.h"
#include "launcher.h"

enum { MAX_MAP_WORDS = 12, CAPABILITIES_VERSION = 0x20080522 };

static void write_proc_file(pid_t pid, const char *name, const char *text) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    write_text(path, text);
}

static void run_helper(const char *folder, const char *name, pid_t pid, const char *map) {
    char path[512], number[16], *words[MAX_MAP_WORDS + 3] = {path, number};
    snprintf(path, sizeof path, "%s/%s", folder, name);
    snprintf(number, sizeof number, "%d", pid);
    char *rest = strdup(map);
    for (int i = 0; i < MAX_MAP_WORDS; i++) words[i + 2] = strsep(&rest, " \n");

    pid_t helper = check(fork(), "forking", "");
    if (!helper) check(execv(path, words), "starting", path);
    int status;
    waitpid(helper, &status, 0);
    errno = EPERM;
    check(status ? -1 : 0, "running", path);
}

static bool maps_one_id(const char *map) {
    unsigned count = 0;
    return !strchr(map, '\n') && sscanf(map, "%*u %*u %u", &count) == 1 && count == 1;
}

unsigned host_id(const char *map) {
    unsigned id = 0;
    sscanf(required_option(map)->first, "%*u %u", &id);
    return id;
}

// The id 0 of a user namespace may be an ordinary user's. Root's own has the kernel's files.
static bool is_hosts_root(uid_t id) {
    struct stat status;
    return id == 0 && (stat("/proc/version", &status) < 0 || status.st_uid == 0);
}

static void map_ids(pid_t pid) {
    const char *users = required_option("--uid-map")->first;
    const char *groups = required_option("--gid-map")->first;
    bool is_root = is_hosts_root(host_id("--uid-map"));
    errno = EPERM;
    check(is_root ? -1 : 0, "running a sandbox as the host's root", "");

    const struct option *helpers = find_option("--map-with");
    if (helpers) {
        run_helper(helpers->first, "newuidmap", pid, users);
        run_helper(helpers->first, "newgidmap", pid, groups);
        return;
    }
    // gVisor has no such file.
    if (maps_one_id(groups) && access("/proc/self/setgroups", F_OK) == 0)
        write_proc_file(pid, "setgroups", "deny");
    write_proc_file(pid, "uid_map", users);
    write_proc_file(pid, "gid_map", groups);
}

static pid_t fork_and_map(int first, void (*prepare)(void), int later) {
    // A root with one id has the groups of the ordinary user that it is, and cannot drop them.
    if (geteuid() == 0 && host_id("--uid-map") != 0) check(setgroups(0, NULL), "dropping groups", "");
    int ends[2];
    char unused;
    check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "making a socket", "");
    pid_t pid = check(syscall(SYS_clone, first | SIGCHLD, 0, 0, 0, 0), "making namespaces", "");
    int other = ends[!pid];
    close(ends[!!pid]);
    if (pid) {
        if (prepare && read(other, &unused, 1) != 1) exit(1); // the child has said why
        map_ids(pid);
        check(write(other, "", 1), "waking the sandbox", "");
    } else {
        if (prepare) {
            prepare();
            check(unshare(later), "making namespaces", "");
            check(write(other, "", 1), "waking the launcher", "");
        }
        if (read(other, &unused, 1) != 1) _exit(1);
    }
    close(other);
    return pid;
}

pid_t fork_with_mapped_ids(int namespaces) {
    return fork_and_map(CLONE_NEWUSER | namespaces, NULL, 0);
}

pid_t fork_and_map_ids_later(int namespaces, void (*prepare)(void)) {
    return fork_and_map(CLONE_NEWPID, prepare, CLONE_NEWUSER | namespaces);
}

void become_owner(void) {
    uid_t id = number_of("--uid-map", 0);
    setgroups(0, NULL); // refused where only one id is mapped
    check(setresgid(id, id, id), "changing group", "");
    check(setresuid(id, id, id), "changing user", "");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void become_sandbox_user(void) {
    uid_t user = atol(required_option("--user")->first);
    check(drop_privileges(user, number_of("--group", user)), "dropping privileges", "");
}

void keep_only_capabilities(unsigned mask) {
    uint32_t header[] = {CAPABILITIES_VERSION, 0}, sets[6] = {mask, mask};
    check(syscall(SYS_capset, header, sets), "dropping capabilities", "");
}

pid_t start_as_owner(void) {
    mount_erofs_layers();
    pid_t pid = fork_with_mapped_ids(0);
    if (pid) return pid;
    become_owner();
    run_command();
}
