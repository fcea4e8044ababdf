// The table of a sandbox's sockets. The kernel does not tell the supervisor when one is closed,
// so it looks in /proc. A wrong guess there costs a socket its addresses, and opens nothing.

#include "sockets.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../guest/frames.h"
#include "../guest/tree.h"

enum { MOST_DESCRIPTORS = 8192, SPARE_DESCRIPTORS = 64 };
enum { MOST_SOCKETS = 16384, FEWEST_TO_SWEEP = 256, SWEEP_MS = 200 };

struct socket *sockets;
static size_t count, count_to_sweep = FEWEST_TO_SWEEP;
static bool holds_copies;

static struct holding {
    ino_t inode;
    pid_t pid;
    int fd;
} *holdings;
static size_t holding_count;

void close_descriptor(int *fd) {
    if (*fd >= 0) close(*fd);
    *fd = -1;
}

struct socket *new_socket(int family, int type) {
    struct socket *socket = resize(NULL, sizeof *socket);
    *socket = (struct socket){.family = family, .type = type, .copy = -1, .file = -1, .accepted = -1};
    if (family == AF_INET) socket->own.ip = ANY_IPV4;
    return socket;
}

long give_socket(const struct question *question, struct socket *socket, int fd, int flags) {
    struct stat status;
    if (count >= MOST_SOCKETS || fstat(fd, &status) < 0) return -ENOBUFS;
    long result = give_descriptor(question, fd, flags & SOCK_CLOEXEC);
    if (result != ANSWERED) return result;
    socket->inode = status.st_ino;
    socket->next = sockets;
    sockets = socket;
    count++;
    holds_copies |= socket->copy >= 0;
    return ANSWERED;
}

static ino_t inode_at(pid_t pid, int fd) {
    char path[64], target[32] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
    bool is_socket = readlink(path, target, sizeof target - 1) > 0 && !strncmp(target, "socket:[", 8);
    return is_socket ? strtoull(target + 8, NULL, 10) : 0;
}

struct socket *socket_of(const struct question *question) {
    ino_t inode = inode_at(question->pid, question->arguments[0]);
    EACH_SOCKET(socket) {
        if (socket->inode != inode) continue;
        socket->holder = question->pid;
        socket->holders_fd = question->arguments[0];
        return socket;
    }
    return NULL;
}

void mark_connected(struct socket *socket) {
    socket->is_connected = true;
    close_descriptor(&socket->copy);
    close_descriptor(&socket->file);
}

static int compare_inodes(const void *first, const void *second) {
    ino_t a = ((const struct holding *)first)->inode, b = ((const struct holding *)second)->inode;
    return (a > b) - (a < b);
}

static void list_holdings(void) {
    struct table processes = descendants(supervised.guest);
    holding_count = 0;
    for (size_t i = 0; i < processes.count; i++) {
        pid_t pid = processes.rows[i].pid;
        DIR *folder = open_proc_folder(pid, "fd");
        for (struct dirent *entry; folder && (entry = readdir(folder));) {
            int fd = atoi(entry->d_name);
            ino_t inode = *entry->d_name == '.' ? 0 : inode_at(pid, fd);
            if (!inode) continue;
            if (holding_count % 256 == 0)
                holdings = resize(holdings, (holding_count + 256) * sizeof *holdings);
            holdings[holding_count++] = (struct holding){inode, pid, fd};
        }
        if (folder) closedir(folder);
    }
    free(processes.rows);
    qsort(holdings, holding_count, sizeof *holdings, compare_inodes);
}

static bool is_listed(struct socket *socket) {
    const struct holding key = {.inode = socket->inode};
    const struct holding *found = bsearch(&key, holdings, holding_count, sizeof key, compare_inodes);
    if (!found) return false;
    socket->holder = found->pid;
    socket->holders_fd = found->fd;
    return true;
}

// A descriptor that was sent with SCM_RIGHTS and not yet received is in no process.
static bool any_in_flight(void) {
    for (size_t i = 0; i < holding_count; i++) {
        char name[32], text[256];
        snprintf(name, sizeof name, "fdinfo/%d", holdings[i].fd);
        if (!read_proc_file(holdings[i].pid, name, text, sizeof text)) continue;
        const char *field = strstr(text, "scm_fds:");
        if (field && atoi(field + strlen("scm_fds:"))) return true;
    }
    return false;
}

static bool seems_closed(const struct socket *socket) {
    return socket->copy >= 0 && inode_at(socket->holder, socket->holders_fd) != socket->inode;
}

// In two passes, since a socket can move to a process that the first has already seen.
static void give_up_unused_copies(void) {
    list_holdings();
    bool any_missing = false, listener_missing = false;
    EACH_SOCKET(socket) {
        if (socket->copy < 0) continue;
        socket->was_missed = !is_listed(socket);
        any_missing |= socket->was_missed;
        listener_missing |= socket->was_missed && socket->listens;
    }
    if (!any_missing) return;
    bool spares_listeners = listener_missing && any_in_flight();
    list_holdings();
    EACH_SOCKET(socket) {
        if (socket->copy < 0 || !socket->was_missed || is_listed(socket)) continue;
        if (socket->listens && spares_listeners) continue;
        close_descriptor(&socket->copy);
        close_descriptor(&socket->accepted);
    }
}

// A socket of the wrong type is told whether another is bound there, and leaves no connection.
static void forget_dead_name(struct socket *named) {
    if (named->copy >= 0 || named->file < 0) return;
    int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (connect_to_file(probe, named->file) < 0 && errno == ECONNREFUSED)
        close_descriptor(&named->file);
    close_descriptor(&probe);
}

bool still_has_its_name(struct socket *socket) {
    if (seems_closed(socket)) give_up_unused_copies();
    forget_dead_name(socket);
    return socket->file >= 0;
}

static void free_socket(struct socket *socket) {
    for (struct socket *next; socket->backlog; socket->backlog = next) {
        next = socket->backlog->next;
        free(socket->backlog);
    }
    free(socket);
    count--;
}

static void sweep_table(void) {
    give_up_unused_copies();
    for (struct socket **link = &sockets, *socket; (socket = *link);) {
        forget_dead_name(socket);
        bool is_missed = socket->copy < 0 && socket->file < 0 && !is_listed(socket);
        if (is_missed && socket->was_missed) {
            *link = socket->next;
            free_socket(socket);
        } else {
            socket->was_missed = is_missed;
            link = &socket->next;
        }
    }
    count_to_sweep = count + count / 4 + FEWEST_TO_SWEEP;
}

// A socket may come to take three descriptors. The supervisor's other work must never lack one.
static bool has_spare_descriptors(void) {
    static struct rlimit files;
    if (!files.rlim_cur && getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max < MOST_DESCRIPTORS ? files.rlim_max : MOST_DESCRIPTORS;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    rlim_t needed = SPARE_DESCRIPTORS;
    EACH_SOCKET(socket) needed += socket->copy >= 0 ? 3 : socket->file >= 0;
    return needed < files.rlim_cur;
}

bool has_room_for_socket(void) {
    if (has_spare_descriptors()) return true;
    sweep_table();
    return has_spare_descriptors();
}

int forget_closed_sockets(void) {
    static int64_t due_ms;
    bool is_due = now_ms() >= due_ms;
    if (count >= count_to_sweep || (is_due && count >= MOST_SOCKETS)) sweep_table();
    if (is_due) {
        due_ms = now_ms() + SWEEP_MS;
        holds_copies = false;
        bool any_closed = false;
        EACH_SOCKET(socket) {
            holds_copies |= socket->copy >= 0;
            any_closed = any_closed || seems_closed(socket);
        }
        if (any_closed) give_up_unused_copies();
    }
    return holds_copies || count >= MOST_SOCKETS ? SWEEP_MS : -1;
}
