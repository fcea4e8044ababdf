// Stands in for /proc/PID/task in a root, where a folder of the host's /proc would be a way out.
// The leak sanitizer lists it as a program ends, and fails the program if it cannot.

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "supervisor.h"

// They are used in turn, since nothing tells when a caller has read one.
enum { STAND_INS = 16 };

// Commands can change /tmp meanwhile. No link is followed, so the result lies in their root.
static int open_stand_in(int process) {
    static unsigned turn;
    char name[32];
    snprintf(name, sizeof name, ".threads-%u", turn++ % STAND_INS);
    int tmp = openat(process, "root/tmp", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (tmp < 0) return -1;
    mkdirat(tmp, name, 0700);
    int stand_in = openat(tmp, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    close(tmp);
    return stand_in;
}

static DIR *list(int folder, const char *name) {
    int fd = openat(folder, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *names = fd < 0 ? NULL : fdopendir(fd);
    if (fd >= 0 && !names) close(fd);
    return names;
}

int open_thread_list(int process) {
    int stand_in = open_stand_in(process);
    if (stand_in < 0) return -1;
    DIR *old = list(stand_in, "."), *threads = list(process, "task");
    for (struct dirent *each; old && (each = readdir(old));) unlinkat(stand_in, each->d_name, 0);
    for (struct dirent *each; threads && (each = readdir(threads));)
        mknodat(stand_in, each->d_name, S_IFREG | 0400, 0);
    if (old) closedir(old);
    if (threads) closedir(threads);
    return stand_in;
}
