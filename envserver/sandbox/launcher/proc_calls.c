// A command's own entries in /proc, where the host's is closed or absent.
//
// A filter cannot read a path, so the supervisor is asked about many others. It allows nothing by
// letting those go ahead: the kernel judges them as it would have, whatever the path is by then.
// What it serves, it opens by its own copy of the path. Only under Landlock can that be a folder,
// since ".." would otherwise lead from there to every process of the host.

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include "../guest/bpf.h"
#include "../guest/tree.h"
#include "supervisor.h"

enum { LONGEST_PATH = 64, MAJOR_OF_DEV_TTY = 5 };
static const char *const OF_A_PROCESS[] = {
    "cmdline", "comm", "environ", "limits", "maps", "smaps", "stat", "statm", "status", NULL,
};
static const char *const OF_THE_HOST[] = {"/proc/cpuinfo", "/proc/filesystems", "/proc/meminfo", NULL};
static const char *const STREAMS[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr", NULL};

// Gives -1 for a name that is not there.
static int index_in(const char *const *names, const char *name) {
    for (int i = 0; names[i]; i++)
        if (!strcmp(names[i], name)) return i;
    return -1;
}

static const char *after(const char *prefix, const char *text) {
    return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

static size_t digits_in(const char *text) { return strspn(text, "0123456789"); }

static bool is_descriptor(const char *entry) {
    const char *number = after("fd/", entry);
    return number && *number && !number[digits_in(number)];
}

// Gives an empty path for one that is unreadable or too long to be served.
static void read_path(const struct question *question, uint64_t address, char path[LONGEST_PATH]) {
    // Most opens come through here, and this is one call where `read_memory` makes four.
    ssize_t count = process_vm_readv(question->pid, &(struct iovec){path, LONGEST_PATH}, 1,
                                     &(struct iovec){(void *)address, LONGEST_PATH}, 1, 0);
    if (count < 0) count = read_memory(question, address, path, LONGEST_PATH);
    if (count <= 0 || !memchr(path, '\0', count)) *path = '\0';
}

static pid_t process_of(pid_t thread) {
    char status[512];
    if (!read_proc_file(thread, "status", status, sizeof status)) return thread;
    const char *line = strstr(status, "\nTgid:");
    return line ? atoi(line + strlen("\nTgid:")) : thread;
}

// Returns the process whose folder the path is in, or 0, and leaves the rest in `entry`.
static pid_t split(const struct question *question, const char *path, char entry[LONGEST_PATH]) {
    const char *rest;
    if (index_in(STREAMS, path) >= 0) {
        sprintf(entry, "fd/%d", index_in(STREAMS, path));
        return question->pid;
    }
    if (((rest = after("/dev/", path)) && is_descriptor(rest)) ||
        (rest = after("/proc/thread-self/", path))) {
        strcpy(entry, rest);
        return question->pid;
    }
    if ((rest = after("/proc/self/", path))) {
        strcpy(entry, rest);
        return process_of(question->pid);
    }
    if (!(rest = after("/proc/", path)) || digits_in(rest) > 8 || rest[digits_in(rest)] != '/')
        return 0;
    strcpy(entry, rest + digits_in(rest) + 1);
    return atoi(rest);
}

// It is checked once it is open, and it stays that process's folder if the pid passes on.
static int open_folder(const struct question *question, pid_t pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    int folder = open(path, O_PATH | O_CLOEXEC);
    if (folder < 0 || (is_inside(pid) && is_waiting(question))) return folder;
    close(folder);
    return -1;
}

static long give_and_close(const struct question *question, int fd, int flags) {
    if (fd < 0) return -errno;
    long result = give_descriptor(question, fd, flags & O_CLOEXEC);
    close(fd);
    return result;
}

// /dev/tty would be the supervisor's own, and Landlock would not see this open.
static bool may_reopen(int held, int flags) {
    struct stat status;
    if (fstat(held, &status) < 0) return false;
    if (S_ISCHR(status.st_mode)) return major(status.st_rdev) != MAJOR_OF_DEV_TTY;
    if (!S_ISREG(status.st_mode)) return S_ISFIFO(status.st_mode);
    return !(flags & (O_ACCMODE | O_TRUNC)) || !status.st_nlink || is_below_folder(held);
}

static int reopen(int folder, const char *entry, int flags) {
    int held = openat(folder, entry, O_PATH | O_CLOEXEC), fd = -1;
    if (held < 0) return -1;
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", held);
    errno = EACCES;
    flags &= O_ACCMODE | O_APPEND | O_TRUNC | O_NONBLOCK;
    // A named pipe would make the supervisor wait for its other end.
    if (may_reopen(held, flags)) fd = open(link, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0) fcntl(fd, F_SETFL, flags);
    close(held);
    return fd;
}

static long serve_open(const struct question *question, bool under_landlock) {
    const uint64_t *arguments = question->arguments + (question->call == SYS_openat);
    char path[LONGEST_PATH], entry[LONGEST_PATH];
    int flags = arguments[1];
    if (question->pid == (uint32_t)supervised.guest) return GO_AHEAD;
    read_path(question, arguments[0], path);
    bool reads = !(flags & O_ACCMODE);
    if (reads && index_in(OF_THE_HOST, path) >= 0)
        return give_and_close(question, open(path, O_RDONLY | O_CLOEXEC), flags);

    pid_t pid = split(question, path, entry);
    if (!pid) return GO_AHEAD;
    bool lists_threads = !strcmp(entry, "task/");
    bool is_file = reads && (lists_threads || index_in(OF_A_PROCESS, entry) >= 0);
    if (!is_file && (under_landlock || !is_descriptor(entry))) return GO_AHEAD;
    int folder = open_folder(question, pid);
    if (folder < 0) return -ENOENT;
    int fd = lists_threads && !under_landlock ? open_thread_list(folder)
             : is_file                        ? openat(folder, entry, O_RDONLY | O_CLOEXEC)
                                              : reopen(folder, entry, flags);
    long result = give_and_close(question, fd, flags);
    close(folder);
    return result;
}

static long open_file(const struct question *question) { return serve_open(question, true); }
static long open_any(const struct question *question) { return serve_open(question, false); }

// As the process would see it. The kernel gives the supervisor the host's path.
static long target_of(int folder, const char *entry, char target[PATH_MAX]) {
    char root[PATH_MAX];
    ssize_t length = readlinkat(folder, entry, target, PATH_MAX - 1);
    ssize_t cut = length < 0 ? -1 : readlinkat(folder, "root", root, sizeof root);
    if (cut < 0) return -errno;
    if (length < cut || memcmp(target, root, cut) || (length > cut && target[cut] != '/'))
        return length;
    if (length == cut) return 1; // its first character is "/"
    memmove(target, target + cut, length - cut);
    return length - cut;
}

static long read_link(const struct question *question) {
    const uint64_t *arguments = question->arguments + (question->call == SYS_readlinkat);
    char path[LONGEST_PATH], entry[LONGEST_PATH], target[PATH_MAX];
    int size = arguments[2];
    read_path(question, arguments[0], path);
    pid_t pid = size > 0 && index_in(STREAMS, path) < 0 ? split(question, path, entry) : 0;
    if (!pid || (strcmp(entry, "exe") && strcmp(entry, "cwd") && !is_descriptor(entry)))
        return GO_AHEAD;
    int folder = open_folder(question, pid);
    if (folder < 0) return -ENOENT;
    long length = target_of(folder, entry, target);
    close(folder);
    if (length < 0) return length;
    return write_memory(question, arguments[1], target, length < size ? length : size);
}

// The C library changes a mode in this way when it must follow no link, as it must for tar.
static long change_mode(const struct question *question) {
    const uint64_t *arguments = question->arguments + (question->call == SYS_fchmodat);
    char path[LONGEST_PATH], entry[LONGEST_PATH];
    read_path(question, arguments[0], path);
    pid_t pid = split(question, path, entry);
    if (!pid || !is_descriptor(entry)) return GO_AHEAD;
    int folder = open_folder(question, pid);
    if (folder < 0) return -ENOENT;
    long result = fchmodat(folder, entry, arguments[1] & 01777, 0) < 0 ? -errno : 0;
    close(folder);
    return result;
}

static void if_from_working_directory(int number) {
    uint16_t call = begin_call(number);
    load_argument(0);
    return_unless(IF_EQUAL, (uint32_t)AT_FDCWD, ALLOW);
    end_call(call, ASK_SUPERVISOR);
}

static void ask_unless_flags(int number, uint32_t flags) {
    uint16_t call = begin_call(number);
    if (number == SYS_openat) {
        load_argument(0);
        return_unless(IF_EQUAL, (uint32_t)AT_FDCWD, ALLOW);
    }
    load_argument(number == SYS_openat ? 2 : 1);
    return_if(IF_EQUAL, O_DIRECTORY, ASK_SUPERVISOR); // as the leak sanitizer lists its threads
    return_if(IF_ANY_BIT, flags | O_DIRECTORY | O_PATH | O_NOFOLLOW | O_EXCL, ALLOW);
    end_call(call, ASK_SUPERVISOR);
}

// The guest reads /proc with O_NONBLOCK, so that its limits do not wait behind busy commands.
static void if_it_reads(int number) { ask_unless_flags(number, O_ACCMODE | O_NONBLOCK); }
static void if_it_may_follow(int number) { ask_unless_flags(number, 0); }
static void leave_unserved(void) {}

static const struct handler FOR_FILES[] = {
    {SYS_openat, open_file, if_it_reads},
#ifdef SYS_open
    {SYS_open, open_file, if_it_reads},
#endif
    {0},
};
static const struct handler FOR_FILES_AND_LINKS[] = {
    {SYS_openat, open_any, if_it_may_follow},
    {SYS_readlinkat, read_link, if_from_working_directory},
    {SYS_fchmodat, change_mode, if_from_working_directory},
#ifdef SYS_open
    {SYS_chmod, change_mode, NULL},
    {SYS_open, open_any, if_it_may_follow},
    {SYS_readlink, read_link, NULL},
#endif
    {0},
};

const struct call_group CLOSED_PROC_CALLS = {FOR_FILES, .rules_without_supervisor = leave_unserved};
const struct call_group ABSENT_PROC_CALLS = {FOR_FILES_AND_LINKS,
                                             .rules_without_supervisor = leave_unserved};
