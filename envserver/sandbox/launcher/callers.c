// What a handler can do to the thread that waits for its answer.

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "supervisor.h"

// From <linux/seccomp.h>. IS_VALID has its first number, which every kernel accepts.
static const unsigned SEND = 0xc0182101, IS_VALID = 0x80082102, ADD_DESCRIPTOR = 0x40182103;
enum { CONTINUE = 1, AND_SEND = 2 };

bool is_waiting(const struct question *question) {
    return ioctl(supervised.listener, IS_VALID, &question->id) == 0;
}

void answer(const struct question *question, long result) {
    if (result == ANSWERED || result == ANSWERED_LATER) return;
    struct {
        uint64_t id;
        int64_t value;
        int32_t error;
        uint32_t flags;
    } response = {.id = question->id};
    if (result == GO_AHEAD)
        response.flags = CONTINUE;
    else if (result < 0)
        response.error = result;
    else
        response.value = result;
    ioctl(supervised.listener, SEND, &response);
}

long give_descriptor(const struct question *question, int fd, bool close_on_exec) {
    struct {
        uint64_t id;
        uint32_t flags, source, number, descriptor_flags;
    } request = {question->id, AND_SEND, fd, 0, close_on_exec ? O_CLOEXEC : 0};
    if (ioctl(supervised.listener, ADD_DESCRIPTOR, &request) >= 0) return ANSWERED;
    if (errno != EINVAL) return -errno;
    request.flags = 0; // before Linux 5.14
    int number = ioctl(supervised.listener, ADD_DESCRIPTOR, &request);
    if (number < 0) return -errno;
    answer(question, number);
    return ANSWERED;
}

static ssize_t move_bytes(const struct question *question, uint64_t address, void *bytes,
                          size_t size, int direction) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", question->pid);
    int fd = open(path, direction | O_CLOEXEC);
    if (fd < 0) return -errno;
    ssize_t count = !is_waiting(question)   ? -1
                    : direction == O_RDONLY ? pread(fd, bytes, size, address)
                                            : pwrite(fd, bytes, size, address);
    close(fd);
    return count < 0 ? -EFAULT : count;
}

ssize_t read_memory(const struct question *question, uint64_t address, void *bytes, size_t size) {
    return move_bytes(question, address, bytes, size, O_RDONLY);
}

ssize_t write_memory(const struct question *question, uint64_t address, const void *bytes,
                     size_t size) {
    return move_bytes(question, address, (void *)bytes, size, O_WRONLY);
}

bool is_below_folder(int fd) {
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    size_t length = strlen(supervised.folder);
    return readlink(link, path, sizeof path - 1) > 0 && !strncmp(path, supervised.folder, length) &&
           path[length] == '/';
}
