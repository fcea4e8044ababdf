// Bind mounts and memory, in each of the ways that hosts allow. A `target` is absolute inside the
// sandbox, whose root is the working directory.

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher.h"

// From <linux/mount.h>, which a musl toolchain may lack.
enum { MOUNT_SETATTR = 442, RECURSIVE = 0x8000, READ_ONLY = 1, NO_SETUID = 2, NO_DEVICES = 4 };
struct mount_attributes {
    uint64_t set, clear, propagation, user_namespace;
};
enum { CLOSED = MS_RDONLY | MS_NOSUID | MS_NODEV };

struct path {
    char text[PATH_MAX];
};

static struct path link_to(int fd) {
    struct path link;
    snprintf(link.text, PATH_MAX, "/proc/self/fd/%d", fd);
    return link;
}

static struct path path_of(int fd) {
    struct path path = {""};
    check(readlink(link_to(fd).text, path.text, PATH_MAX - 1), "naming a mount", "");
    return path;
}

// The kernel writes a space, a tab, a line break or a backslash as `\` and three octal digits.
static void unescape(char *to) {
    for (const char *from = to; (*to = *from); to++, from++) {
        if (*from != '\\') continue;
        *to = (from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0');
        from += 3;
    }
}

// Their mount points, up to a NULL.
static char **mounts_below(const char *folder) {
    FILE *table = fopen("/proc/self/mountinfo", "re");
    check(table ? 0 : -1, "listing mounts", "");
    char **found = NULL, *line = NULL;
    size_t count = 0, room = 0, length = strlen(folder);
    for (;;) {
        found = realloc(found, (count + 1) * sizeof *found);
        check(found ? 0 : -1, "listing mounts", "");
        found[count] = NULL;
        if (getline(&line, &room, table) < 0) break;
        char *rest = line, *point = NULL;
        for (int field = 0; field < 5; field++) point = strsep(&rest, " ");
        if (!point) continue;
        unescape(point);
        if (strncmp(point, folder, length) || point[length] != '/') continue;
        check((found[count++] = strdup(point)) ? 0 : -1, "listing mounts", "");
    }
    check(feof(table) ? 0 : -1, "listing mounts", "");
    fclose(table);
    return found;
}

static int remount_read_only(const char *path) {
    struct statvfs status;
    if (statvfs(path, &status) < 0) return -1;
    // A user namespace may not clear it.
    int kept = status.f_flag & ST_NOEXEC ? MS_NOEXEC : 0;
    return mount(NULL, path, NULL, MS_BIND | MS_REMOUNT | CLOSED | kept, NULL);
}

static void make_read_only(const char *path) {
    struct mount_attributes attributes = {.set = READ_ONLY | NO_SETUID | NO_DEVICES};
    if (syscall(MOUNT_SETATTR, AT_FDCWD, path, RECURSIVE, &attributes, sizeof attributes) == 0)
        return;
    check(remount_read_only(path), "making read-only", path);
    int top = open_path(path);
    for (char **below = mounts_below(path_of(top).text); *below; below++) {
        // One that is covered, or closed to us, is out of the sandbox's reach too.
        if (remount_read_only(*below) == 0 || errno == ENOENT || errno == ENOTDIR) continue;
        if (errno != EINVAL && errno != EACCES) check(-1, "making read-only", *below);
    }
    close(top);
}

// In the host's own table of mounts, a link that a sandbox has left must not lead one astray.
static int check_way_to(const char *target) {
    char top[PATH_MAX], real[PATH_MAX];
    if (!getcwd(top, sizeof top) || !realpath(target + 1, real)) return -1;
    errno = ELOOP;
    return strncmp(real, top, strlen(top)) || strcmp(real + strlen(top), target) ? -1 : 0;
}

int bind_onto(int source, const char *target) {
    if (!is_missing("mount namespaces"))
        return mount(link_to(source).text, target + 1, NULL, MS_BIND | MS_REC, NULL);
    if (check_way_to(target) < 0) return -1;
    return mount(path_of(source).text, target + 1, NULL, MS_BIND, NULL);
}

static int overlay_read_only(const char *folder, const char *path) {
    int lower = open_path(folder);
    mkdir("../empty", 0755);
    int empty = open_path("../empty");
    char settings[96];
    snprintf(settings, sizeof settings, "lowerdir=/proc/self/fd/%d:/proc/self/fd/%d", lower, empty);
    return mount("overlay", path, "overlay", CLOSED, settings);
}

// A gVisor with no mount namespaces can neither bind read-only nor remount, but gives root overlays.
static int show_through_overlay(const char *source, const char *target) {
    struct stat status;
    if (check_way_to(target) < 0 || stat(source, &status) < 0) return -1;
    if (S_ISDIR(status.st_mode)) return overlay_read_only(source, target + 1);

    char view[] = "../XXXXXX", file[PATH_MAX];
    const char *name = strrchr(source, '/') + 1;
    if (!mkdtemp(view) || overlay_read_only(strndup(source, name - source), view) < 0) return -1;
    snprintf(file, sizeof file, "%s/%s", view, name);
    return mount(file, target + 1, NULL, MS_BIND, NULL);
}

int bind_read_only(int source, const char *target) {
    if (!is_missing("mount namespaces")) {
        if (bind_onto(source, target) < 0) return -1;
        make_read_only(target + 1);
        return 0;
    }
    struct path top = path_of(source), inside;
    if (show_through_overlay(top.text, target) < 0) return -1;
    for (char **below = mounts_below(top.text); *below; below++) {
        snprintf(inside.text, PATH_MAX, "%s%s", target, *below + strlen(top.text));
        if (show_through_overlay(*below, inside.text) < 0 && errno != ENOENT) return -1;
    }
    return 0;
}

void mount_memory(const char *path, const char *bytes) {
    char settings[96];
    snprintf(settings, sizeof settings, "size=%s,mode=1777,nr_inodes=16k", bytes);
    int mounted = mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, settings);
    if (mounted < 0 && errno == EINVAL) { // gVisor counts no inodes
        *strrchr(settings, ',') = '\0';
        mounted = mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, settings);
    }
    check(mounted, "mounting memory on", path);
}

// All sandboxes draw terminals from the kernel's one pool.
void mount_terminals(const char *path) {
    check(mount("devpts", path, "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=0666,max=16"),
          "mounting terminals on", path);
}

void make_mounts_private(void) {
    check(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "making mounts private", "");
}
