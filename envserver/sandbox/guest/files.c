#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "jobs.h"

enum { PROC_MAGIC = 0x9fa0 };

// The guest opens paths that a command chose. A pipe or a device could block it, and below
// /proc/self is its own memory, so only regular files outside /proc pass.
static int open_regular(const char *path, int flags) {
    int fd = open(path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
    if (fd < 0) return -1;
    struct stat status;
    struct statfs file_system;
    int error = 0;
    if (fstat(fd, &status) < 0 || fstatfs(fd, &file_system) < 0)
        error = errno;
    else if (S_ISDIR(status.st_mode))
        error = EISDIR;
    else if (!S_ISREG(status.st_mode) || file_system.f_type == PROC_MAGIC)
        error = EPERM;
    else if (flags & O_WRONLY && status.st_size && ftruncate(fd, 0) < 0)
        error = errno;
    if (!error) return fd;
    close(fd);
    errno = error;
    return -1;
}

static bool make_parents(char *path) {
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        bool exists = mkdir(path, 0777) == 0 || errno == EEXIST;
        *slash = '/';
        if (!exists) return false;
    }
    return true;
}

void read_file(uint32_t id, struct payload *payload) {
    struct job *job = new_job(id, TRANSFER);
    job->outputs[0].credit = take_u32(payload);
    job->outputs[0].fd = open_regular(take_string(payload), O_RDONLY);
    if (job->outputs[0].fd < 0) fail_job(job, errno);
}

void write_file(uint32_t id, struct payload *payload) {
    char *path = take_string(payload);
    struct job *job = new_job(id, TRANSFER);
    job->input = open_regular(path, O_WRONLY | O_CREAT);
    if (job->input < 0 && errno == ENOENT && make_parents(path))
        job->input = open_regular(path, O_WRONLY | O_CREAT);
    if (job->input < 0) fail_job(job, errno);
}
