#include "processes.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_KILL_PASSES = 2000, PAUSE_BETWEEN_PASSES_US = 500 };

struct process {
    pid_t pid, parent;
    char state;
    long threads;
    uint64_t cpu_us, resident_bytes;
};

struct table {
    struct process *rows; // by pid, which is the order of /proc
    size_t count;
};

unsigned memory_kills;

// Jobs can use up every other descriptor. Reading /proc takes two: a folder, and a file in it.
static int spare_fds[2];

void reserve_descriptors(void) {
    for (int i = 0; i < 2; i++) spare_fds[i] = open("/", O_PATH | O_CLOEXEC);
}

static void release_descriptors(void) {
    for (int i = 0; i < 2; i++) close(spare_fds[i]);
}

bool has_children(void) {
    siginfo_t unused;
    return waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static bool read_proc_file(pid_t pid, const char *name, char *text, size_t size) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    ssize_t count = read(fd, text, size - 1);
    close(fd);
    text[count > 0 ? count : 0] = '\0';
    return count > 0;
}

static DIR *open_proc_folder(pid_t pid, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return opendir(path);
}

static bool read_process(pid_t pid, const char *stat_file, struct process *process) {
    char text[1024];
    if (!read_proc_file(pid, stat_file, text, sizeof text)) return false;
    // A process chooses its own name, brackets and all, so the fields start after the last one.
    const char *fields = strrchr(text, ')');
    uint64_t ticks[4], pages;
    *process = (struct process){.pid = pid};
    if (!fields || sscanf(fields,
                          ") %c %d %*s %*s %*s %*s %*s %*s %*s %*s %*s %" SCNu64 " %" SCNu64
                          " %" SCNu64 " %" SCNu64 " %*s %*s %ld %*s %*s %*s %" SCNu64,
                          &process->state, &process->parent, &ticks[0], &ticks[1], &ticks[2],
                          &ticks[3], &process->threads, &pages) != 8)
        return false;
    process->cpu_us = (ticks[0] + ticks[1] + ticks[2] + ticks[3]) * 1000000 / sysconf(_SC_CLK_TCK);
    process->resident_bytes = pages * sysconf(_SC_PAGESIZE);
    return true;
}

static bool read_next_thread(pid_t pid, DIR *threads, struct process *thread) {
    for (struct dirent *entry; (entry = readdir(threads));) {
        char stat_file[32];
        snprintf(stat_file, sizeof stat_file, "task/%d/stat", atoi(entry->d_name));
        if (read_process(pid, stat_file, thread)) return true;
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

// The caller frees the rows.
static struct table descendants(pid_t root) {
    struct table all = {0};
    size_t capacity = 0;
    DIR *proc = opendir("/proc");
    if (!proc) die("opening /proc");
    for (struct dirent *entry; (entry = readdir(proc));) {
        if (all.count == capacity)
            all.rows = resize(all.rows, (capacity = capacity * 2 + 16) * sizeof *all.rows);
        pid_t pid = atoi(entry->d_name);
        if (pid > 0 && read_process(pid, "stat", &all.rows[all.count])) all.count++;
    }
    closedir(proc);

    struct table found = {resize(NULL, all.count * sizeof *all.rows), 0};
    for (size_t i = 0; i < all.count; i++)
        if (descends_from(&all, &all.rows[i], root)) found.rows[found.count++] = all.rows[i];
    free(all.rows);
    return found;
}

static bool is_alive(const struct process *process) {
    return process->state != 'Z' || process->threads > 1;
}

uint64_t kill_descendants(pid_t root) {
    release_descriptors();
    struct process top;
    uint64_t cpu_us = read_process(root, "stat", &top) ? top.cpu_us : 0;
    for (int pass = 0; pass < MAX_KILL_PASSES; pass++) {
        struct table table = descendants(root);
        bool any_alive = false;
        for (struct process *row = table.rows; row < table.rows + table.count; row++) {
            if (pass == 0) cpu_us += row->cpu_us;
            if (!is_alive(row)) continue;
            kill(row->pid, SIGKILL);
            any_alive = true;
        }
        free(table.rows);
        if (!any_alive) break;
        usleep(PAUSE_BETWEEN_PASSES_US);
    }
    reserve_descriptors();
    return cpu_us;
}

static bool wants_to_run(char state) { return state == 'R' || state == 'D'; }

static bool is_runnable(const struct process *process) {
    bool runnable = wants_to_run(process->state);
    DIR *threads = process->threads > 1 ? open_proc_folder(process->pid, "task") : NULL;
    if (!threads) return runnable;
    for (struct process thread; !runnable && read_next_thread(process->pid, threads, &thread);)
        runnable = wants_to_run(thread.state);
    closedir(threads);
    return runnable;
}

// Files that are open but deleted fill the disk, and no walk of it finds them.
static uint64_t unlinked_bytes(const struct table *table) {
    struct stat file;
    ino_t *seen = NULL;
    size_t seen_count = 0;
    uint64_t total = 0;
    for (size_t i = 0; i < table->count; i++) {
        DIR *fds = open_proc_folder(table->rows[i].pid, "fd");
        if (!fds) continue;
        for (struct dirent *entry; (entry = readdir(fds));) {
            if (fstatat(dirfd(fds), entry->d_name, &file, 0) < 0) continue;
            if (!S_ISREG(file.st_mode) || file.st_nlink || !file.st_blocks) continue;
            size_t at = 0;
            while (at < seen_count && seen[at] != file.st_ino) at++;
            if (at < seen_count) continue;
            seen = resize(seen, ++seen_count * sizeof *seen);
            seen[at] = file.st_ino;
            total += (uint64_t)file.st_blocks * BLOCK_BYTES;
        }
        closedir(fds);
    }
    free(seen);
    return total;
}

struct usage_report measure_usage(void) {
    release_descriptors();
    struct table table = descendants(getpid());
    struct usage_report report = {.unlinked_bytes = unlinked_bytes(&table)};
    for (struct process *row = table.rows; row < table.rows + table.count; row++) {
        report.cpu_us += row->cpu_us;
        report.processes += is_alive(row);
        report.runnable |= is_runnable(row);
    }
    free(table.rows);
    reserve_descriptors();

    struct rusage reaped;
    getrusage(RUSAGE_CHILDREN, &reaped);
    report.cpu_us += cpu_microseconds(&reaped);
    return report;
}

// Unlike the resident size, this counts a page that several processes share only once.
static uint64_t proportional_bytes(const struct process *process) {
    char text[1024];
    if (!read_proc_file(process->pid, "smaps_rollup", text, sizeof text))
        return process->resident_bytes;
    const char *line = strstr(text, "\nPss:");
    return line ? strtoull(line + strlen("\nPss:"), NULL, 10) * 1024 : process->resident_bytes;
}

// A process whose main thread has ended shows no memory of its own. Its other threads do.
static void find_memory_of_threads(struct process *process) {
    DIR *threads = process->state == 'Z' ? open_proc_folder(process->pid, "task") : NULL;
    if (!threads) return;
    struct process thread;
    while (!process->resident_bytes && read_next_thread(process->pid, threads, &thread))
        process->resident_bytes = thread.resident_bytes;
    closedir(threads);
}

void enforce_memory_limit(uint64_t limit_bytes) {
    release_descriptors();
    struct table table = descendants(getpid());
    struct process *largest = table.rows;
    uint64_t total = 0;
    for (size_t i = 0; i < table.count; i++) {
        find_memory_of_threads(&table.rows[i]);
        total += table.rows[i].resident_bytes;
        if (table.rows[i].resident_bytes > largest->resident_bytes) largest = &table.rows[i];
    }
    if (total > limit_bytes) { // only now is the exact figure worth its cost
        total = 0;
        for (size_t i = 0; i < table.count; i++) total += proportional_bytes(&table.rows[i]);
    }
    if (total > limit_bytes && kill(largest->pid, SIGKILL) == 0) memory_kills++;
    free(table.rows);
    reserve_descriptors();
}

uint64_t cpu_microseconds(const struct rusage *usage) {
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000ull +
           usage->ru_utime.tv_usec + usage->ru_stime.tv_usec;
}
