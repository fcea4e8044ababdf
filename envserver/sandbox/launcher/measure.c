// `launcher measure FOLDER...` prints the bytes that each folder takes, or -1 if it cannot tell.

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "../guest/walk.h"
#include "launcher.h"

// An empty file counts as a block, so that the limit bounds inodes too.
enum { BLOCK_BYTES = 512, SMALLEST_FILE_BYTES = 4096 };

static enum walk_step add_size(int parent, const char *name, const struct stat *status,
                               void *total) {
    (void)parent;
    (void)name;
    long long bytes = status->st_blocks * BLOCK_BYTES;
    if (S_ISREG(status->st_mode) && status->st_nlink > 1) bytes /= status->st_nlink;
    *(long long *)total += bytes > SMALLEST_FILE_BYTES ? bytes : SMALLEST_FILE_BYTES;
    return CONTINUE;
}

int measure_folders(char **folders) {
    for (; *folders; folders++) {
        long long total = 0;
        int fd = open(*folders, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
        printf("%lld\n", fd < 0 || walk(fd, add_size, &total) ? total : -1);
    }
    return 0;
}
