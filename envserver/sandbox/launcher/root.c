// The sandbox's file system: an image, with parts of the host bound in read-only.
//
//   --layer FOLDER         a read-only layer, the topmost first
//   --storage FOLDER       where writes go; or to memory, with --scratch-bytes N
//   --tree FOLDER          in place of layers: the whole root, read-only
//   --writable PATH        a part of that tree of which the storage has a copy
//   --bind SOURCE TARGET   show a part of the host, read-only
//   --hide SOURCE TARGET   cover a part of that, if it is there
//   --own FOLDER           give this folder of the image to --user
//   --shm-bytes N          the size of /dev/shm

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher.h"

// The new root is put together on top of this folder, which every host has.
#define STAGE "/dev"
// A program of the host needs /dev, but can do without this.
#define STAGE_BESIDE "/tmp"

// With no mount namespace it is in the host's sight. It lies outside the data folder, where
// clearing up after a launcher that was killed would delete through the mounts.
static char shared_stage[] = STAGE "/envserver-XXXXXX";
static bool has_shared_stage;

enum { PAGE_BYTES = 4096 }; // the most that a mount's settings can take

static const char *const DEVICES[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                      "/dev/random", "/dev/urandom", "/dev/tty"};
enum { DEVICE_COUNT = sizeof DEVICES / sizeof *DEVICES };
static int device_fds[DEVICE_COUNT];

void open_sources(void) {
    EACH_OPTION(option)
        if (is(option, "--box") || is(option, "--storage") || is(option, "--bind") ||
            is(option, "--hide") || is(option, "--layer") || is(option, "--tree"))
            option->fd = open_path(option->first);
    for (int i = 0; i < DEVICE_COUNT; i++) {
        device_fds[i] = open(DEVICES[i], O_PATH | O_CLOEXEC);
        // gVisor may have no /dev/tty.
        if (strcmp(DEVICES[i], "/dev/tty")) check(device_fds[i], "opening", DEVICES[i]);
    }
}

static void show_or_hide(const struct option *option) {
    int bound = bind_read_only(option->fd, option->second);
    // What is absent or out of reach needs no hiding.
    if (bound < 0 && is(option, "--hide") && (errno == ENOENT || errno == EACCES)) return;
    check(bound, "mounting", option->second);
}

void mount_overlay(const char *stage) {
    const struct option *storage = find_option("--storage");
    if (!storage) mount_memory(stage, required_option("--scratch-bytes")->first);
    check(storage ? fchdir(storage->fd) : chdir(stage), "entering the sandbox's storage", "");
    if (access("upper", F_OK) < 0) check(mkdir("upper", 0755), "making the sandbox's storage", "");
    check(mkdir("work", 0755), "making the sandbox's storage", "");

    // `volatile` spares each unmount a sync of the host's whole file system.
    char settings[PAGE_BYTES] = "upperdir=upper,workdir=work,userxattr,volatile,lowerdir=";
    size_t length = strlen(settings);
    EACH_OPTION(option) {
        if (!is(option, "--layer")) continue;
        length += snprintf(settings + length, PAGE_BYTES - length, "/proc/self/fd/%d:", option->fd);
        errno = E2BIG;
        check(length < PAGE_BYTES ? 0 : -1, "stacking so many layers", "");
    }
    settings[length - 1] = '\0';
    check(mount("overlay", stage, "overlay", MS_NOSUID | MS_NODEV, settings),
          "mounting an overlay", "");
}

// With no storage, it is a new folder beside the root.
static int open_copy(const struct option *storage, const char *path) {
    char name[PATH_MAX];
    if (storage) {
        snprintf(name, sizeof name, "upper%s", path);
        return check(openat(storage->fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC), "opening", name);
    }
    struct stat status;
    check(stat(path + 1, &status), "reading", path);
    check(mkdtemp(strcpy(name, "../XXXXXX")) ? 0 : -1, "making a folder for", path);
    check(chmod(name, status.st_mode & 01777), "making a folder for", path);
    if (has_shared_stage) check(chown(name, host_id("--uid-map"), host_id("--gid-map")), "giving", path);
    return open_path(name);
}

static void mount_tree(const char *stage) {
    const struct option *storage = find_option("--storage");
    mount_memory(stage, storage ? "1m" : required_option("--scratch-bytes")->first);
    check(chdir(stage), "entering", stage);
    check(mkdir("top", 0700), "making a mount point", "");
    check(chdir("top"), "entering", stage);
    check(mkdir("root", 0755), "making a mount point", "");
    check(bind_read_only(required_option("--tree")->fd, "/root"), "mounting the image", "");
    check(chdir("root"), "entering the new root", "");
    EACH_OPTION(option) {
        if (!is(option, "--writable")) continue;
        int copy = open_copy(storage, option->first);
        check(bind_onto(copy, option->first), "mounting", option->first);
        close(copy);
    }
}

// Leaves the working directory at the new root.
static void mount_root(const char *stage) {
    if (find_option("--tree")) {
        mount_tree(stage);
    } else {
        mount_overlay(stage);
        check(chdir(stage), "entering the new root", "");
    }
    long user = number_of("--user", 0);
    EACH_OPTION(option) {
        if (is(option, "--bind") || is(option, "--hide")) show_or_hide(option);
        if (is(option, "--own")) check(lchown(option->first + 1, user, user), "giving", option->first);
    }
}

void mount_root_beside_host(void) {
    make_mounts_private();
    mount_memory(STAGE_BESIDE, "16m");
    check(chdir(STAGE_BESIDE), "entering", STAGE_BESIDE);
    check(mkdir("root", 0755), "making a mount point", "");
    check(mkdir("box", 0755), "making a mount point", "");
    check(bind_onto(required_option("--box")->fd, "/box"), "mounting the box's folder", "");
    mount_root(STAGE_BESIDE "/root");
    check(chdir("/"), "entering", "/");
}

static void mount_devices_and_proc(void) {
    for (int i = 0; i < DEVICE_COUNT; i++)
        if (device_fds[i] >= 0) check(bind_onto(device_fds[i], DEVICES[i]), "mounting", DEVICES[i]);
    mount_memory("dev/shm", required_option("--shm-bytes")->first);
    check(mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL), "mounting",
          "/proc");
}

void enter_root(void) {
    make_mounts_private();
    mount_root(STAGE);
    mount_devices_and_proc();
    if (!is_missing("terminals")) mount_terminals("dev/pts");
    check(syscall(SYS_pivot_root, ".", "."), "changing root", "");
    check(umount2(".", MNT_DETACH), "letting go of the host's root", "");
}

void make_stage(void) {
    has_shared_stage = mkdtemp(shared_stage);
    check(has_shared_stage ? 0 : -1, "making a folder in", STAGE);
}

void mount_root_on_stage(void) {
    open_sources();
    mount_root(shared_stage);
    mount_devices_and_proc();
}

void remove_stage(void) {
    if (!has_shared_stage) return;
    umount2(shared_stage, MNT_DETACH);
    rmdir(shared_stage);
}
