#include "listing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// File times move in ticks of up to 10 ms, so a second write this soon may not move them.
static const uint64_t CLOCK_TICK_NS = 10 * 1000 * 1000;
// A folder's first few names of each shape go before the rest, so that no crowd hides a lone file.
enum { SHAPES = 1021, FEW = 16 };
enum { MAX_DEPTH = 512, MAX_NAMES_READ = 1000 * 1000 };

struct folder {
    char *path; // empty, or with a slash at its end
    bool is_crowded;
};

struct listing {
    uint32_t id;
    int top;
    size_t budget, filled, names_read;
    uint64_t now_ns;
    struct payload left_out;
    char *buffer;
    struct folder *folders; // in the order of their depth
    size_t folder_count, folder_room;
    bool stopped, incomplete;
};

static uint64_t nanoseconds(struct timespec time) {
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

// From its length, its suffix and whether it has a digit.
static unsigned shape_of(const char *name) {
    unsigned shape = 2 * strlen(name) + !!strpbrk(name, "0123456789");
    for (const char *suffix = strrchr(name, '.'); suffix && *suffix; suffix++)
        shape = shape * 31 + *suffix;
    return shape % SHAPES;
}

static void flush(struct listing *listing) {
    if (listing->filled) send_frame(listing->id, OUTPUT, listing->buffer, listing->filled);
    listing->filled = 0;
}

static void add_file(struct listing *listing, const char *path, const struct stat *status) {
    size_t path_size = strlen(path) + 1;
    uint64_t changed_ns = nanoseconds(status->st_ctim);
    struct file_entry entry = {status->st_size, changed_ns,
                               changed_ns + CLOCK_TICK_NS >= listing->now_ns};
    if (listing->filled + sizeof entry + path_size > CHUNK_BYTES) flush(listing);
    memcpy(listing->buffer + listing->filled, &entry, sizeof entry);
    memcpy(listing->buffer + listing->filled + sizeof entry, path, path_size);
    listing->filled += sizeof entry + path_size;
}

static void add_folder(struct listing *listing, const char *path) {
    if (listing->folder_count == listing->folder_room) {
        listing->folder_room = 2 * listing->folder_room + 16;
        listing->folders = resize(listing->folders, listing->folder_room * sizeof(struct folder));
    }
    char *copy = resize(NULL, strlen(path) + 2);
    sprintf(copy, *path ? "%s/" : "%s", path);
    listing->folders[listing->folder_count++] = (struct folder){.path = copy};
}

static bool is_left_out(const struct listing *listing, const char *name) {
    for (struct payload names = listing->left_out; names.left;)
        if (!strcmp(name, take_string(&names))) return true;
    return false;
}

static void add_entry(struct listing *listing, int folder_fd, const char *above, const char *name) {
    char path[PATH_MAX];
    struct stat status;
    size_t length = snprintf(path, sizeof path, "%s%s", above, name);
    // Folders count too, so that the budget bounds the time and the memory.
    size_t size = sizeof(struct file_entry) + length + 1;
    if ((listing->stopped = size > listing->budget)) return;
    listing->budget -= size;

    if (length >= sizeof path)
        listing->incomplete = true;
    else if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        listing->incomplete |= errno == EACCES;
    else if (!S_ISDIR(status.st_mode))
        add_file(listing, path, &status);
    else if (!is_left_out(listing, name))
        add_folder(listing, path);
}

// Lists either the first few names of each shape, or the rest.
static void list_folder(struct listing *listing, size_t index, bool the_rest) {
    const char *path = listing->folders[index].path;
    int fd = openat(listing->top, *path ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) {
        listing->incomplete |= errno != ENOENT && errno != ENOTDIR; // either: it has just gone
        if (fd >= 0) close(fd);
        return;
    }
    uint8_t seen[SHAPES] = {0};
    for (struct dirent *entry; !listing->stopped && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        if ((listing->stopped = ++listing->names_read > MAX_NAMES_READ)) break;
        if (!strcmp(name, ".") || !strcmp(name, "..")) continue;
        uint8_t *count = &seen[shape_of(name)];
        bool is_of_the_rest = *count == FEW;
        *count += !is_of_the_rest;
        listing->folders[index].is_crowded |= is_of_the_rest;
        if (is_of_the_rest == the_rest) add_entry(listing, fd, path, name);
    }
    closedir(folder);
}

static void list_by_depth(struct listing *listing) {
    size_t first = 0;
    for (int depth = 0; depth < MAX_DEPTH && first < listing->folder_count; depth++) {
        size_t end = listing->folder_count;
        for (size_t at = first; at < end && !listing->stopped; at++)
            list_folder(listing, at, false);
        for (size_t at = first; at < end && !listing->stopped; at++)
            if (listing->folders[at].is_crowded) list_folder(listing, at, true);
        first = end;
    }
    listing->incomplete |= first < listing->folder_count;
}

void list_files(uint32_t id, struct payload *payload) {
    static char buffer[CHUNK_BYTES];
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct listing listing = {.id = id, .now_ns = nanoseconds(now), .buffer = buffer};
    listing.budget = take_u32(payload);
    listing.top = open(take_string(payload), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    listing.left_out = *payload;
    if (listing.top < 0) {
        send_failure(id, errno);
        return;
    }
    add_folder(&listing, "");
    list_by_depth(&listing);
    close(listing.top);
    for (size_t at = 0; at < listing.folder_count; at++) free(listing.folders[at].path);
    free(listing.folders);

    flush(&listing);
    uint8_t whole = !listing.stopped && !listing.incomplete;
    send_frame(id, DONE, &whole, sizeof whole);
}
