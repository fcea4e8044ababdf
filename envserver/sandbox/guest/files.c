#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/statfs.h>
#include <time.h>
#include <unistd.h>

#include "jobs.h"
#include "walk.h"

enum { PROC_MAGIC = 0x9fa0 };
// File times move in ticks of up to 10 ms, so a second write this soon may not move them.
static const uint64_t CLOCK_TICK_NS = 10 * 1000 * 1000;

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

struct listing {
    uint32_t id;
    size_t budget, filled;
    uint64_t now_ns;
    struct payload left_out;
    char *buffer;
};

static uint64_t nanoseconds(struct timespec time) {
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void flush_listing(struct listing *listing) {
    if (listing->filled) send_frame(listing->id, OUTPUT, listing->buffer, listing->filled);
    listing->filled = 0;
}

static enum walk_step list_entry(const char *path, const char *name, const struct stat *status,
                                 void *context) {
    struct listing *listing = context;
    size_t path_size = strlen(path) + 1;
    size_t size = sizeof(struct file_entry) + path_size;
    if (size > listing->budget) return STOP;
    listing->budget -= size; // folders count too, so that the budget bounds the time

    if (S_ISDIR(status->st_mode)) {
        for (struct payload names = listing->left_out; names.left;)
            if (!strcmp(name, take_string(&names))) return SKIP_FOLDER;
        return CONTINUE;
    }
    uint64_t changed_ns = nanoseconds(status->st_ctim);
    struct file_entry entry = {status->st_size, changed_ns,
                               changed_ns + CLOCK_TICK_NS >= listing->now_ns};
    if (listing->filled + size > CHUNK_BYTES) flush_listing(listing);
    memcpy(listing->buffer + listing->filled, &entry, sizeof entry);
    memcpy(listing->buffer + listing->filled + sizeof entry, path, path_size);
    listing->filled += size;
    return CONTINUE;
}

void list_files(uint32_t id, struct payload *payload) {
    static char buffer[CHUNK_BYTES];
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct listing listing = {.id = id, .now_ns = nanoseconds(now), .buffer = buffer};
    listing.budget = take_u32(payload);
    int folder = open(take_string(payload), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    listing.left_out = *payload;
    if (folder < 0) {
        send_failure(id, errno);
        return;
    }
    uint8_t whole = walk(folder, list_entry, &listing);
    flush_listing(&listing);
    send_frame(id, DONE, &whole, sizeof whole);
}
