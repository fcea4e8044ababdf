// Changes to a file's mode and times, which Landlock does not see. The supervisor makes them
// itself, through a descriptor that it has checked, so that a command gains nothing by changing a
// path while it waits.

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../guest/bpf.h"
#include "supervisor.h"

enum { FCHMODAT2 = 452 };

// As the command would find it. With no path, the file is `at` itself.
static int open_target(const struct question *question, int at, uint64_t path_address, int flags) {
    char path[PATH_MAX + 1] = "", whole[PATH_MAX + 64];
    pid_t pid = question->pid;
    if (path_address && (read_memory(question, path_address, path, PATH_MAX) <= 0 || !*path)) {
        errno = ENOENT;
        return -1;
    }
    const char *own = "/proc/self/"; // the C library names an open file so
    if (!strncmp(path, own, strlen(own)))
        snprintf(whole, sizeof whole, "/proc/%d/%s", pid, path + strlen(own));
    else if (*path == '/')
        snprintf(whole, sizeof whole, "%s", path);
    else if (at == AT_FDCWD)
        snprintf(whole, sizeof whole, "/proc/%d/cwd/%s", pid, path);
    else
        snprintf(whole, sizeof whole, "/proc/%d/fd/%d%s%s", pid, at, *path ? "/" : "", path);
    bool follows = !path_address || !(flags & AT_SYMLINK_NOFOLLOW);
    return open(whole, O_PATH | O_CLOEXEC | (follows ? 0 : O_NOFOLLOW));
}

static int set_times(const struct question *question, const char *link) {
    struct timespec times[2];
    uint64_t address = question->arguments[2];
    if (address && read_memory(question, address, times, sizeof times) != sizeof times)
        return EFAULT;
    return utimensat(AT_FDCWD, link, address ? times : NULL, 0) < 0 ? errno : 0;
}

static long change_file(const struct question *question) {
    const uint64_t *arguments = question->arguments;
    bool takes_folder = question->call == SYS_utimensat || question->call == SYS_fchmodat;
    int flags = question->call == SYS_utimensat ? arguments[3] : 0;
    int fd = takes_folder                   ? open_target(question, arguments[0], arguments[1], flags)
             : question->call == SYS_fchmod ? open_target(question, arguments[0], 0, 0)
                                            : open_target(question, AT_FDCWD, arguments[0], 0);
    if (fd < 0) return -errno;

    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    int error;
    if (!is_below_folder(fd))
        error = EPERM;
    else if (question->call == SYS_utimensat)
        error = set_times(question, link);
    else
        error = chmod(link, arguments[takes_folder ? 2 : 1] & 01777) < 0 ? errno : 0;
    close(fd);
    return -error;
}

static void refuse_other_forms(void) {
    return_if(IF_EQUAL, FCHMODAT2, FAIL_WITH | ENOSYS);
#ifdef SYS_utime
    const int older[] = {SYS_utime, SYS_utimes, SYS_futimesat};
    return_if_among(older, COUNT(older), FAIL_WITH | EPERM);
#endif
}

static const struct handler HANDLERS[] = {
    {SYS_fchmod, change_file, NULL},
    {SYS_fchmodat, change_file, NULL},
    {SYS_utimensat, change_file, NULL},
#ifdef SYS_chmod
    {SYS_chmod, change_file, NULL},
#endif
    {0},
};

const struct call_group FILE_CALLS = {.handlers = HANDLERS, .rules = refuse_other_forms};
