// The sandbox's file system: a copy-on-write image, with parts of the host bound in read-only.

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher.h"

// The new root is put together on top of this folder, which every host has.
#define STAGE "/dev"

// From <linux/mount.h>, which a musl toolchain may lack.
enum { MOUNT_SETATTR = 442, RECURSIVE = 0x8000, READ_ONLY = 1, NO_SETUID = 2, NO_DEVICES = 4 };
struct mount_attributes {
    uint64_t set, clear, propagation, user_namespace;
};

static const char *const DEVICES[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                      "/dev/random", "/dev/urandom", "/dev/tty"};
enum { DEVICE_COUNT = sizeof DEVICES / sizeof *DEVICES };
static int device_fds[DEVICE_COUNT];

static int open_path(const char *path) {
    return check(open(path, O_PATH | O_CLOEXEC), "opening", path);
}

void open_sources(struct plan *plan) {
    EACH_OPTION(option, plan)
        if (is(option, "--image") || is(option, "--storage") || is(option, "--bind") ||
            is(option, "--hide") || is(option, "--layer"))
            option->fd = open_path(option->first);
    for (int i = 0; i < DEVICE_COUNT; i++) device_fds[i] = open_path(DEVICES[i]);
}

// `target` is absolute inside the sandbox, whose root is the working directory.
static int bind_onto(int source, const char *target) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", source);
    return mount(path, target + 1, NULL, MS_BIND | MS_REC, NULL);
}

static void bind_read_only(const struct option *option) {
    int bound = bind_onto(option->fd, option->second);
    // What is absent or out of reach needs no hiding.
    if (bound < 0 && is(option, "--hide") && (errno == ENOENT || errno == EACCES)) return;
    check(bound, "mounting", option->second);
    struct mount_attributes attributes = {.set = READ_ONLY | NO_SETUID | NO_DEVICES};
    check(syscall(MOUNT_SETATTR, AT_FDCWD, option->second + 1, RECURSIVE, &attributes,
                  sizeof attributes),
          "making read-only", option->second);
}

static void mount_memory(const char *target, const char *bytes) {
    char settings[96];
    snprintf(settings, sizeof settings, "size=%s,nr_inodes=16k,mode=1777", bytes);
    check(mount("tmpfs", target, "tmpfs", MS_NOSUID | MS_NODEV, settings), "mounting", target);
}

static void mount_overlay(struct plan *plan) {
    const struct option *storage = find_option(plan, "--storage");
    if (!storage) mount_memory(STAGE, required_option(plan, "--scratch-bytes")->first);
    check(storage ? fchdir(storage->fd) : chdir(STAGE), "entering the sandbox's storage", "");
    if (access("upper", F_OK) < 0) check(mkdir("upper", 0755), "making the sandbox's storage", "");
    check(mkdir("work", 0755), "making the sandbox's storage", "");

    // `volatile` spares each unmount a sync of the host's whole file system.
    char settings[MAX_OPTIONS * 24] = "upperdir=upper,workdir=work,userxattr,volatile,lowerdir=";
    char *end = settings + strlen(settings);
    EACH_OPTION(option, plan)
        if (is(option, "--layer")) end += sprintf(end, "/proc/self/fd/%d:", option->fd);
    sprintf(end, "/proc/self/fd/%d", required_option(plan, "--image")->fd);
    check(mount("overlay", STAGE, "overlay", MS_NOSUID | MS_NODEV, settings),
          "mounting an overlay", "");
}

void enter_root(struct plan *plan) {
    check(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "making mounts private", "");
    mount_overlay(plan);
    check(chdir(STAGE), "entering the new root", "");

    EACH_OPTION(option, plan)
        if (is(option, "--bind") || is(option, "--hide")) bind_read_only(option);
    for (int i = 0; i < DEVICE_COUNT; i++)
        check(bind_onto(device_fds[i], DEVICES[i]), "mounting", DEVICES[i]);
    mount_memory("dev/shm", required_option(plan, "--shm-bytes")->first);
    // All sandboxes draw terminals from the kernel's one pool.
    check(mount("devpts", "dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=0666,max=16"),
          "mounting", "/dev/pts");
    check(mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL), "mounting",
          "/proc");

    check(syscall(SYS_pivot_root, ".", "."), "changing root", "");
    check(umount2(".", MNT_DETACH), "letting go of the host's root", "");
    check(chdir("/"), "entering the new root", "");
}
