#include "processes.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "holdings.h"
#include "memory.h"
#include "settings.h"
#include "tree.h"

enum { QUIET_PASSES = 5, MAX_PASSES = 2000 };
enum { SOONEST_WHILE_GROWING_US = 2000, SOONEST_US = 10000, LATEST_US = 20000 };

static struct kills polled_kills;

// Jobs can use up every other descriptor. Reading /proc takes two: a folder, and a file in it.
static int spare_fds[2];

void reserve_descriptors(void) {
    for (int i = 0; i < 2; i++) spare_fds[i] = open("/", O_PATH | O_CLOEXEC);
}

void release_descriptors(void) {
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

struct usage_report measure_usage(void) {
    release_descriptors();
    struct table table = descendants(getpid());
    struct holdings all = find_holdings(table);
    struct usage_report report = {0};
    report.unlinked_bytes = total_bytes(all.deleted) + total_bytes(all.memfds);
    free_holdings(&all);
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

// All of them, since those that are spared would fork again.
static void enforce_process_limit(struct table table) {
    uint64_t threads = 0;
    for (size_t i = 0; i < table.count; i++) threads += table.rows[i].threads;
    if (threads <= settings.processes) return;
    polled_kills.processes++;
    kill_descendants(getpid());
}

// As long as the room lasts, if memory is taken as fast as one core can.
static int64_t pace_for(int64_t room) {
    static int64_t last_room;
    int64_t soonest = room < last_room ? SOONEST_WHILE_GROWING_US : SOONEST_US;
    last_room = room;
    return MIN(MAX(room / FASTEST_BYTES_A_US, soonest), LATEST_US);
}

int64_t enforce_limits(void) {
    if (!settings.memory_bytes && !settings.processes) return -1;
    release_descriptors();
    struct table table = descendants(getpid());
    int64_t room = settings.memory_bytes ? enforce_memory_limit(table) : INT64_MAX;
    polled_kills.memory += room < 0;
    if (settings.processes) enforce_process_limit(table);
    free(table.rows);
    reserve_descriptors();
    return pace_for(room);
}

int64_t now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000ll + now.tv_nsec / 1000;
}

struct kills count_kills(void) {
    struct kills kills = polled_kills;
    char text[512] = {0};
    if (settings.memory_events >= 0 && pread(settings.memory_events, text, sizeof text - 1, 0) > 0)
        kills.memory += number_after(text, "\noom_kill ");
    return kills;
}

uint64_t cpu_microseconds(const struct rusage *usage) {
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000ull +
           usage->ru_utime.tv_usec + usage->ru_stime.tv_usec;
}
