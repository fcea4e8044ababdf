#include "tree.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frames.h"

enum { MAX_CHASES = 100, MAX_KILL_PASSES = 2000, PAUSE_BETWEEN_PASSES_US = 500 };
enum { PIDFD_SEND_SIGNAL = 424 };

int hosts_root = -1;
bool can_signal_strangers;

int open_system_file(const char *path, int flags) {
    return openat(hosts_root, hosts_root < 0 ? path : path + 1, flags | O_CLOEXEC);
}

static DIR *open_system_folder(const char *path) {
    int fd = open_system_file(path, O_RDONLY | O_DIRECTORY);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (fd >= 0 && !folder) close(fd);
    return folder;
}

bool has_children(void) {
    siginfo_t unused;
    return waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
}

bool read_proc_file(pid_t pid, const char *name, char *text, size_t size) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    int fd = open_system_file(path, O_RDONLY | O_NONBLOCK); // see launcher/proc_calls.c
    if (fd < 0) return false;
    size_t filled = 0;
    for (ssize_t count; (count = read(fd, text + filled, size - 1 - filled)) > 0;) filled += count;
    close(fd);
    text[filled] = '\0';
    return filled > 0;
}

uint64_t number_after(const char *text, const char *label) {
    const char *found = strstr(text, label);
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

DIR *open_proc_folder(pid_t pid, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return open_system_folder(path);
}

bool read_process(pid_t pid, const char *stat_file, struct process *process) {
    char text[1024];
    if (!read_proc_file(pid, stat_file, text, sizeof text)) return false;
    // A process chooses its own name, brackets and all, so the fields start after the last one.
    const char *fields = strrchr(text, ')');
    uint64_t ticks[4], pages;
    *process = (struct process){.pid = pid, .live_thread = pid};
    if (!fields || sscanf(fields,
                          ") %c %d %d %*s %*s %*s %*s %*s %*s %*s %*s %" SCNu64 " %" SCNu64
                          " %" SCNu64 " %" SCNu64 " %*s %*s %ld %*s %" SCNu64 " %*s %" SCNu64,
                          &process->state, &process->parent, &process->group, &ticks[0], &ticks[1],
                          &ticks[2], &ticks[3], &process->threads, &process->start_ticks,
                          &pages) != 10)
        return false;
    process->cpu_us = (ticks[0] + ticks[1] + ticks[2] + ticks[3]) * 1000000 / sysconf(_SC_CLK_TCK);
    process->system_us = (ticks[1] + ticks[3]) * 1000000 / sysconf(_SC_CLK_TCK);
    process->resident_bytes = pages * sysconf(_SC_PAGESIZE);
    return true;
}

bool read_next_thread(pid_t pid, DIR *threads, struct process *thread) {
    for (struct dirent *entry; (entry = readdir(threads));) {
        char stat_file[32];
        snprintf(stat_file, sizeof stat_file, "task/%d/stat", atoi(entry->d_name));
        if (!read_process(pid, stat_file, thread)) continue;
        thread->live_thread = atoi(entry->d_name);
        return true;
    }
    return false;
}

static int compare_pid(const void *pid, const void *process) {
    return *(const pid_t *)pid - ((const struct process *)process)->pid;
}

static bool descends_from(const struct table *all, const struct process *process, pid_t root) {
    // The table is not read in one instant, so it can hold a cycle.
    for (size_t depth = 0; process && depth < all->count; depth++) {
        if (process->parent == root) return true;
        process = bsearch(&process->parent, all->rows, all->count, sizeof *process, compare_pid);
    }
    return false;
}

static void add_process(struct table *table, pid_t pid) {
    if (table->count % 64 == 0)
        table->rows = resize(table->rows, (table->count + 64) * sizeof *table->rows);
    if (pid > 0 && read_process(pid, "stat", &table->rows[table->count])) table->count++;
}

static struct table search_all_of_proc(pid_t root) {
    struct table all = {0}; // by pid, which is the order of /proc
    DIR *proc = open_system_folder("/proc");
    if (!proc) die("opening /proc");
    for (struct dirent *entry; (entry = readdir(proc));) add_process(&all, atoi(entry->d_name));
    closedir(proc);

    struct table found = {resize(NULL, all.count * sizeof *all.rows), 0};
    for (size_t i = 0; i < all.count; i++)
        if (descends_from(&all, &all.rows[i], root)) found.rows[found.count++] = all.rows[i];
    free(all.rows);
    return found;
}

static bool is_replaced(const struct process *process) {
    struct process now;
    return read_process(process->pid, "stat", &now) && now.start_ticks != process->start_ticks;
}

// Since it was listed, its id may have passed to a stranger.
static void add_descendant(struct table *table, pid_t root, pid_t pid) {
    size_t known = table->count;
    add_process(table, pid);
    if (table->count == known) return;
    pid_t parent = table->rows[known].parent;
    if (parent != root && !find_process(*table, parent)) table->count = known;
}

static char pids[1 << 18];

static void add_children(struct table *table, pid_t root, pid_t parent) {
    DIR *threads = open_proc_folder(parent, "task");
    if (!threads) return;
    size_t known = table->count;
    for (struct dirent *entry; (entry = readdir(threads));) {
        char name[32];
        snprintf(name, sizeof name, "task/%d/children", atoi(entry->d_name));
        if (!read_proc_file(parent, name, pids, sizeof pids)) continue;
        char *next = pids;
        // One whose parent ends meanwhile is listed again, under the next.
        for (pid_t pid; (pid = strtol(next, &next, 10));)
            if (!find_process(*table, pid)) add_descendant(table, root, pid);
    }
    closedir(threads);
    const struct process *row = table->count > known ? find_process(*table, parent) : NULL;
    if (row && is_replaced(row)) table->count = known;
}

static bool lists_children(void) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/children", getpid());
    int fd = open_system_file(path, O_RDONLY);
    return fd >= 0 && close(fd) == 0;
}

static struct table find_descendants(pid_t root) {
    struct table found = {0};
    if (root == getpid() && !has_children()) return found;
    // Without a pid namespace, /proc holds all of the host's processes.
    if (getpid() == 1 || !lists_children()) return search_all_of_proc(root);
    add_children(&found, root, root);
    for (size_t i = 0; i < found.count; i++) add_children(&found, root, found.rows[i].pid);
    return found;
}

static void find_live_thread(struct process *process) {
    bool has_lost_main = process->state == 'Z' && process->threads > 1;
    DIR *threads = has_lost_main ? open_proc_folder(process->pid, "task") : NULL;
    if (!threads) return;
    struct process thread;
    while (!process->resident_bytes && read_next_thread(process->pid, threads, &thread)) {
        process->resident_bytes = thread.resident_bytes;
        process->live_thread = thread.live_thread;
    }
    closedir(threads);
}

struct table descendants(pid_t root) {
    struct table found = find_descendants(root);
    for (size_t i = 0; i < found.count; i++) find_live_thread(&found.rows[i]);
    return found;
}

struct process *find_process(struct table table, pid_t pid) {
    for (size_t i = 0; i < table.count; i++)
        if (table.rows[i].pid == pid) return &table.rows[i];
    return NULL;
}

bool wants_to_run(char state) { return state == 'R' || state == 'D'; }

bool is_alive(const struct process *process) {
    return process->state != 'Z' || process->threads > 1;
}

static pid_t newest_child(pid_t parent) {
    char name[32];
    snprintf(name, sizeof name, "task/%d/children", parent);
    if (!read_proc_file(parent, name, pids, sizeof pids)) return 0;
    pid_t newest = 0;
    // A full buffer ends in a part of a number, with no space after it.
    char *next = pids;
    for (pid_t pid; (pid = strtol(next, &next, 10)) && *next == ' ';) newest = pid;
    return newest;
}

// A process that keeps forking and ending has moved on by the time that a whole table is read.
static void chase_newest(pid_t root) {
    pid_t last = 0;
    for (int chase = 0; chase < MAX_CHASES; chase++) {
        pid_t newest = newest_child(root);
        if (newest == last) return;
        last = newest;
        for (pid_t pid = newest; pid > 0; pid = can_signal_strangers ? 0 : newest_child(pid))
            kill(pid, SIGKILL);
    }
}

// A folder in /proc stays with its process. Where that cannot be signalled, a short race is left.
static void kill_unless_replaced(const struct process *process) {
    DIR *folder = open_proc_folder(process->pid, ".");
    if (!folder) return;
    if (!is_replaced(process) && syscall(PIDFD_SEND_SIGNAL, dirfd(folder), SIGKILL, NULL, 0) < 0 &&
        errno != ESRCH)
        kill(process->pid, SIGKILL);
    closedir(folder);
}

uint64_t kill_descendants(pid_t root) {
    struct process top;
    uint64_t cpu_us = read_process(root, "stat", &top) ? top.cpu_us : 0;
    uint64_t last_seen = 0;
    for (int pass = 0; pass < MAX_KILL_PASSES; pass++) {
        if (pass > 0) chase_newest(root); // not before the first has counted their CPU time
        struct table table = descendants(root);
        bool any_alive = false;
        uint64_t seen = 0;
        for (struct process *row = table.rows; row < table.rows + table.count; row++) {
            if (pass == 0) cpu_us += row->cpu_us;
            seen += row->pid;
            if (!is_alive(row)) continue;
            // A child's id cannot be reused until we have waited for it.
            if (can_signal_strangers && row->parent != getpid())
                kill_unless_replaced(row);
            else
                kill(row->pid, SIGKILL);
            any_alive = true;
        }
        free(table.rows);
        // One that forked and ended during the pass has left a child that only the next one sees.
        if (!any_alive && seen == last_seen) break;
        last_seen = seen;
        if (any_alive) usleep(PAUSE_BETWEEN_PASSES_US);
    }
    return cpu_us;
}

void kill_all_children(void (*reap)(void)) {
    for (int pass = 0; pass < MAX_KILL_PASSES && has_children(); pass++) {
        if (getpid() == 1) kill(-1, SIGKILL); // one step, which no fork can outrun
        kill_descendants(getpid());
        reap();
    }
}
