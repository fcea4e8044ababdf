#include "processes.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "settings.h"
#include "tree.h"

enum { QUIET_PASSES = 5, MAX_PASSES = 2000 };

static struct kills polled_kills;

// Jobs can use up every other descriptor. Reading /proc takes two: a folder, and a file in it.
static int spare_fds[2];

void reserve_descriptors(void) {
    for (int i = 0; i < 2; i++) spare_fds[i] = open("/", O_PATH | O_CLOEXEC);
}

static void release_descriptors(void) {
    for (int i = 0; i < 2; i++) close(spare_fds[i]);
}

// The limit on resident memory does nothing, and all of these are far too high to matter.
static rlim_t mark_of(pid_t root) { return (1ull << 50) + root; }

void mark_tree(void) {
    setrlimit(RLIMIT_RSS, &(struct rlimit){mark_of(getpid()), mark_of(getpid())});
}

static bool has_mark(pid_t pid, pid_t root) {
    struct rlimit limit;
    return prlimit(pid, RLIMIT_RSS, NULL, &limit) == 0 && limit.rlim_max == mark_of(root);
}

static void kill_marked(pid_t root) {
    for (int pass = 0, quiet = 0; quiet < QUIET_PASSES && pass < MAX_PASSES; pass++, quiet++) {
        struct table table = descendants(getpid());
        for (struct process *row = table.rows; row < table.rows + table.count; row++) {
            if (row->pid == root || !has_mark(row->pid, root)) continue;
            if (is_alive(row)) quiet = 0;
            kill(-row->pid, SIGKILL); // with a child that it has only just made
            kill(row->pid, SIGKILL);
        }
        free(table.rows);
    }
}

uint64_t kill_tree(pid_t root) {
    release_descriptors();
    uint64_t cpu_us = kill_descendants(root);
    if (has_mark(root, root)) kill_marked(root);
    reserve_descriptors();
    return cpu_us;
}

void kill_everything(void (*reap)(void)) {
    release_descriptors();
    kill_all_children(reap);
    reserve_descriptors();
}

static bool is_runnable(const struct process *process) {
    bool runnable = wants_to_run(process->state);
    DIR *threads = process->threads > 1 ? open_proc_folder(process->pid, "task") : NULL;
    if (!threads) return runnable;
    for (struct process thread; !runnable && read_next_thread(process->pid, threads, &thread);)
        runnable = wants_to_run(thread.state);
    closedir(threads);
    return runnable;
}

// gVisor goes on counting a link for a deleted file, but names it as Linux does.
static bool is_deleted(int folder, const char *fd, const struct stat *file) {
    const char mark[] = " (deleted)";
    char path[PATH_MAX];
    ssize_t start = readlinkat(folder, fd, path, sizeof path) - strlen(mark);
    return !file->st_nlink ||
           (file->st_nlink == 1 && start > 0 && !memcmp(path + start, mark, strlen(mark)));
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
            if (!S_ISREG(file.st_mode) || !is_deleted(dirfd(fds), entry->d_name, &file)) continue;
            size_t at = 0;
            while (at < seen_count && seen[at] != file.st_ino) at++;
            if (at < seen_count) continue;
            seen = resize(seen, ++seen_count * sizeof *seen);
            seen[at] = file.st_ino;
            total += (uint64_t)(file.st_blocks ? file.st_blocks : 1) * BLOCK_BYTES;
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

static void enforce_memory_limit(struct table table) {
    struct process *largest = table.rows;
    uint64_t total = 0;
    for (size_t i = 0; i < table.count; i++) {
        find_memory_of_threads(&table.rows[i]);
        total += table.rows[i].resident_bytes;
        if (table.rows[i].resident_bytes > largest->resident_bytes) largest = &table.rows[i];
    }
    if (total > settings.memory_bytes) { // only now is the exact figure worth its cost
        total = 0;
        for (size_t i = 0; i < table.count; i++) total += proportional_bytes(&table.rows[i]);
    }
    if (total > settings.memory_bytes && kill(largest->pid, SIGKILL) == 0) polled_kills.memory++;
}

// All of them, since those that are spared would fork again.
static void enforce_process_limit(struct table table) {
    uint64_t threads = 0;
    for (size_t i = 0; i < table.count; i++) threads += table.rows[i].threads;
    if (threads <= settings.processes) return;
    polled_kills.processes++;
    kill_descendants(getpid());
}

void enforce_limits(void) {
    release_descriptors();
    struct table table = descendants(getpid());
    if (settings.memory_bytes) enforce_memory_limit(table);
    if (settings.processes) enforce_process_limit(table);
    free(table.rows);
    reserve_descriptors();
}

struct kills count_kills(void) {
    struct kills kills = polled_kills;
    char text[512] = {0};
    if (settings.memory_events >= 0 && pread(settings.memory_events, text, sizeof text - 1, 0) > 0) {
        const char *line = strstr(text, "\noom_kill ");
        if (line) kills.memory += atoi(line + strlen("\noom_kill "));
    }
    return kills;
}

uint64_t cpu_microseconds(const struct rusage *usage) {
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000ull +
           usage->ru_utime.tv_usec + usage->ru_stime.tv_usec;
}
