// `launcher copy FROM TO MOST_BYTES [USER GROUP]` copies a sandbox's folder, and prints its size.
// The copy has the same owners, or else the one that is given.
//
// A sandbox's processes may be changing FROM. Every step therefore goes through a descriptor and
// follows no link, so that no swap can lead the copy out into the host's files.

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "launcher.h"

enum { DEEPEST = 200, SMALLEST_FILE_BYTES = 4096, SAFELY = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC };

static long long copied_bytes, most_bytes;
static char **new_owner;
static char buffer[1 << 20];

static void count(long long bytes) {
    copied_bytes += bytes;
    errno = EDQUOT;
    check(copied_bytes <= most_bytes ? 0 : -1, "copying", "");
}

// Negative past the end.
static off_t seek(int fd, off_t from, int what) {
    off_t found = lseek(fd, from, what);
    return found < 0 && errno == ENXIO ? -1 : check(found, "reading a file", "");
}

// Holes stay holes, where the file system tells of them. gVisor's does not.
static void copy_content(int from, int to, off_t size) {
    bool has_holes = lseek(from, 0, SEEK_DATA) >= 0 || errno != EINVAL;
    for (off_t at = 0; at < size && (!has_holes || (at = seek(from, at, SEEK_DATA)) >= 0);) {
        off_t left = (has_holes ? seek(from, at, SEEK_HOLE) : size) - at;
        if (left <= 0) break;
        if (left > (off_t)sizeof buffer) left = sizeof buffer;
        ssize_t got = pread(from, buffer, left, at);
        if (check(got, "reading a file", "") == 0) break;
        count(got);
        errno = ENOSPC;
        check(pwrite(to, buffer, got, at) == got ? 0 : -1, "writing a file", "");
        at += got;
    }
    check(ftruncate(to, size), "writing a file", "");
}

// The overlay marks a folder that replaces another with one of these.
static void copy_attributes(int from, int to) {
    static char names[1 << 16];
    ssize_t length = flistxattr(from, names, sizeof names);
    for (char *name = names; name < names + length; name += strlen(name) + 1) {
        if (strncmp(name, "user.", strlen("user."))) continue;
        ssize_t size = fgetxattr(from, name, buffer, sizeof buffer);
        if (size >= 0) check(fsetxattr(to, name, buffer, size, 0), "copying an attribute", "");
    }
}

static void copy_status(int folder, const char *name, const struct stat *status) {
    const struct timespec times[] = {status->st_atim, status->st_mtim};
    uid_t user = new_owner ? (uid_t)atol(new_owner[0]) : status->st_uid;
    gid_t group = new_owner ? (gid_t)atol(new_owner[1]) : status->st_gid;
    check(fchownat(folder, name, user, group, AT_SYMLINK_NOFOLLOW), "setting the owner of", name);
    if (!S_ISLNK(status->st_mode))
        check(fchmodat(folder, name, status->st_mode & 07777, 0), "setting the mode of", name);
    check(utimensat(folder, name, times, AT_SYMLINK_NOFOLLOW), "dating", name);
}

static void copy_entry(int from_folder, const char *name, int to_folder, const char *new_name,
                       int depth);

static void copy_children(int from, int to, int depth) {
    errno = ENAMETOOLONG;
    check(depth < DEEPEST ? 0 : -1, "copying nested folders", "");
    DIR *folder = fdopendir(check(dup(from), "listing a folder", ""));
    check(folder ? 0 : -1, "listing a folder", "");
    for (struct dirent *entry; errno = 0, (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, ".."))
            copy_entry(from, entry->d_name, to, entry->d_name, depth + 1);
    check(errno && errno != ENOENT ? -1 : 0, "listing a folder", "");
    closedir(folder);
}

// What vanishes or changes its kind on the way is left out.
static void copy_entry(int from_folder, const char *name, int to_folder, const char *new_name,
                       int depth) {
    struct stat status;
    int found = fstatat(from_folder, name, &status, AT_SYMLINK_NOFOLLOW);
    if (found < 0 && errno == ENOENT) return;
    check(found, "reading", name);
    if (fstatat(to_folder, new_name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0) return;
    count(SMALLEST_FILE_BYTES);

    if (S_ISLNK(status.st_mode)) {
        char target[PATH_MAX] = {0};
        if (readlinkat(from_folder, name, target, sizeof target - 1) < 0) return;
        check(symlinkat(target, to_folder, new_name), "linking", name);
    } else if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode)) {
        // A pipe, a socket, or the device 0:0 by which the overlay marks a deletion.
        check(mknodat(to_folder, new_name, status.st_mode & S_IFMT, 0), "making", name);
    } else {
        int from = openat(from_folder, name, O_RDONLY | SAFELY);
        if (from < 0 && (errno == ENOENT || errno == ELOOP || errno == ENXIO)) return;
        check(fstat(check(from, "opening", name), &status), "opening", name);
        if (S_ISDIR(status.st_mode)) check(mkdirat(to_folder, new_name, 0700), "making", name);
        int flags = S_ISDIR(status.st_mode) ? O_RDONLY : O_WRONLY | O_CREAT | O_EXCL;
        int to = check(openat(to_folder, new_name, flags | SAFELY, 0600), "making", name);
        if (S_ISDIR(status.st_mode)) copy_children(from, to, depth);
        if (S_ISREG(status.st_mode)) copy_content(from, to, status.st_size);
        copy_attributes(from, to);
        close(from);
        close(to);
    }
    copy_status(to_folder, new_name, &status);
}

int copy_layer(char **arguments) {
    errno = EINVAL;
    check(arguments[0] && arguments[1] && arguments[2] ? 0 : -1, "reading arguments", "");
    most_bytes = atoll(arguments[2]);
    if (arguments[3] && arguments[4]) new_owner = arguments + 3;
    check(access(arguments[0], F_OK), "opening", arguments[0]);
    copy_entry(AT_FDCWD, arguments[0], AT_FDCWD, arguments[1], 0);
    printf("%lld\n", copied_bytes);
    return 0;
}
