#include "holdings.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "processes.h"

enum { FEW_PIPES = 32 };

// gVisor goes on counting a link for a deleted file, but names it as Linux does.
static bool is_deleted(const char *path, const struct stat *file) {
    const char mark[] = " (deleted)";
    ssize_t start = strlen(path) - strlen(mark);
    return !file->st_nlink || (file->st_nlink == 1 && start > 0 && !strcmp(path + start, mark));
}

static dev_t device_of_memfds(void) {
    static struct stat file;
    if (file.st_dev) return file.st_dev;
    int fd = syscall(SYS_memfd_create, "", 0);
    // gVisor gives a memfd's length as its use. There it counts only as a deleted file.
    if (ftruncate(fd, BLOCK_BYTES) < 0 || fstat(fd, &file) < 0 || file.st_blocks) file.st_dev = -1;
    close(fd);
    return file.st_dev;
}

static void add_file(struct files *files, struct file file) {
    if (!(files->count & (files->count - 1)))
        files->rows = resize(files->rows, (files->count * 2 + 1) * sizeof file);
    files->rows[files->count++] = file;
}

static int compare_inodes(const void *first, const void *second) {
    uint64_t a = ((const struct file *)first)->inode, b = ((const struct file *)second)->inode;
    return (a > b) - (a < b);
}

struct file *find_file(struct files files, uint64_t inode) {
    if (!files.count) return NULL;
    struct file key = {.inode = inode};
    return bsearch(&key, files.rows, files.count, sizeof key, compare_inodes);
}

static void sort_files(struct files *files) {
    if (files->count) qsort(files->rows, files->count, sizeof *files->rows, compare_inodes);
    size_t kept = 0;
    for (size_t i = 0; i < files->count; i++) {
        struct file file = files->rows[i];
        if (!kept || files->rows[kept - 1].inode != file.inode) files->rows[kept++] = file;
        if (file.bytes > files->rows[kept - 1].bytes) files->rows[kept - 1] = file;
    }
    files->count = kept;
}

uint64_t total_bytes(struct files files) {
    uint64_t total = 0;
    for (size_t i = 0; i < files.count; i++) total += files.rows[i].bytes;
    return total;
}

// For that instant the pipe has one more reader, so the few of an ordinary command are spared.
static uint64_t bytes_in_pipe(int folder, const char *name) {
    int bytes = 0, fd = openat(folder, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0) return 0;
    ioctl(fd, FIONREAD, &bytes);
    close(fd);
    return bytes;
}

static void add_descriptor(struct holdings *all, struct process *holder, int folder, const char *fd) {
    char path[PATH_MAX] = "";
    struct stat status;
    if (fstatat(folder, fd, &status, 0) < 0) return;
    all->descriptors++;
    struct file file = {.inode = status.st_ino, .holder = holder};
    if (S_ISSOCK(status.st_mode)) {
        add_file(&all->sockets, file);
        return;
    }
    if (readlinkat(folder, fd, path, sizeof path - 1) < 0) *path = '\0'; // it is too long
    if (S_ISFIFO(status.st_mode)) {
        // To open one that has a name would wake a writer that waits for its reader.
        if (all->pipes.count >= FEW_PIPES && !strncmp(path, "pipe:", strlen("pipe:")))
            file.bytes = bytes_in_pipe(folder, fd);
        add_file(&all->pipes, file);
    } else if (S_ISREG(status.st_mode) && is_deleted(path, &status)) {
        file.bytes = (uint64_t)(status.st_blocks ? status.st_blocks : 1) * BLOCK_BYTES;
        add_file(status.st_dev == device_of_memfds() ? &all->memfds : &all->deleted, file);
    }
}

struct holdings find_holdings(struct table table) {
    struct holdings all = {0};
    device_of_memfds(); // now, while a descriptor is free
    for (struct process *row = table.rows; row < table.rows + table.count; row++) {
        DIR *fds = open_proc_folder(row->live_thread, "fd");
        if (!fds) continue;
        for (struct dirent *entry; (entry = readdir(fds));)
            if (entry->d_name[0] != '.') add_descriptor(&all, row, dirfd(fds), entry->d_name);
        closedir(fds);
    }
    sort_files(&all.deleted);
    sort_files(&all.memfds);
    sort_files(&all.pipes);
    sort_files(&all.sockets);
    return all;
}

void free_holdings(struct holdings *holdings) {
    free(holdings->deleted.rows);
    free(holdings->memfds.rows);
    free(holdings->pipes.rows);
    free(holdings->sockets.rows);
}
