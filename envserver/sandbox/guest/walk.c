#include "walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { MAX_DEPTH = 512 }; // each level holds a descriptor

struct walker {
    visitor *visit;
    void *context;
    bool stopped, incomplete;
};

static void walk_folder(struct walker *walker, int folder_fd, size_t path_length, int depth) {
    DIR *folder = depth < MAX_DEPTH ? fdopendir(folder_fd) : NULL;
    if (!folder) {
        close(folder_fd);
        walker->incomplete = true;
        return;
    }
    for (struct dirent *entry; !walker->stopped && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        struct stat status;
        if (!strcmp(name, ".") || !strcmp(name, "..")) continue;
        if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
            walker->incomplete |= errno == EACCES;
            continue;
        }

        size_t added = (depth > 0) + strlen(name);
        if (path_length + added >= PATH_MAX) {
            walker->incomplete = true;
            continue;
        }
        enum walk_step step = walker->visit(folder_fd, name, &status, walker->context);
        walker->stopped = step == STOP;
        if (step != CONTINUE || !S_ISDIR(status.st_mode)) continue;

        int child = openat(folder_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (child >= 0)
            walk_folder(walker, child, path_length + added, depth + 1);
        else if (errno != ENOENT && errno != ENOTDIR) // either means that it has just gone
            walker->incomplete = true;
    }
    closedir(folder);
}

bool walk(int folder_fd, visitor *visit, void *context) {
    struct walker walker = {.visit = visit, .context = context};
    walk_folder(&walker, folder_fd, 0, 0);
    return !walker.stopped && !walker.incomplete;
}
