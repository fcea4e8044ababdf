#include "disk.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "processes.h"
#include "tree.h"

enum { SMALLEST_FILE_BYTES = 4096, FASTEST_POLL_US = 2000, SLOWEST_POLL_US = 100000 };

struct totals {
    int64_t anyones, own;
};

static int folder = -1, own_counters = -1;
static struct totals measured, measuring;
static int64_t room_bytes;
static uint32_t watch_id; // 0 while there is no watch
static bool has_alarmed;
static struct table stopped;

void open_own_counters(void) { own_counters = open_system_file("/proc/self/io", O_RDONLY); }

// It only rises, so that what others delete hides nothing for long.
static int64_t growth_of_file_system(void) {
    static int64_t total, last_bytes, last_inodes;
    struct statfs disk;
    if (fstatfs(folder, &disk) < 0) return total;
    int64_t bytes = (disk.f_blocks - disk.f_bfree) * disk.f_bsize;
    int64_t inodes = disk.f_files - disk.f_ffree;
    total += MAX(MAX(bytes - last_bytes, (inodes - last_inodes) * SMALLEST_FILE_BYTES), 0);
    last_bytes = bytes;
    last_inodes = inodes;
    return total;
}

static int64_t written_in(const char *counters) {
    return number_after(counters, "\nwrite_bytes:") -
           number_after(counters, "\ncancelled_write_bytes:");
}

// A process's counters include those of the children that it has waited for.
static int64_t written_by(struct table table) {
    char text[512] = "";
    int64_t total = pread(own_counters, text, sizeof text - 1, 0) > 0 ? written_in(text) : 0;
    for (struct process *row = table.rows; row < table.rows + table.count; row++)
        if (read_proc_file(row->live_thread, "io", text, sizeof text)) total += written_in(text);
    return total;
}

void begin_measuring(struct payload *payload) {
    const char *path = take_string(payload);
    if (folder < 0) folder = open(path, O_PATH | O_CLOEXEC);
    release_descriptors();
    struct table table = descendants(getpid());
    measuring = (struct totals){growth_of_file_system(), written_by(table)};
    free(table.rows);
    reserve_descriptors();
}

static bool is_stopped(const struct process *process) {
    return process->state == 'T' || process->state == 't';
}

// A shell would take its job for suspended, so the job stops after it and goes on before it.
static bool is_watched_job(struct table table, const struct process *process) {
    const struct process *parent = find_process(table, process->parent);
    return parent && parent->group != process->group && !is_stopped(parent);
}

static void stop_processes(struct table table) {
    stopped.rows = resize(stopped.rows, (stopped.count + table.count) * sizeof *table.rows);
    for (struct process *row = table.rows; row < table.rows + table.count; row++) {
        if (is_stopped(row) || !is_alive(row) || is_watched_job(table, row)) continue;
        if (kill(row->pid, SIGSTOP) == 0 && !find_process(stopped, row->pid))
            stopped.rows[stopped.count++] = *row;
    }
}

void stop_watching_disk(void) {
    watch_id = 0;
    if (!stopped.count) return;
    release_descriptors();
    struct table table = descendants(getpid());
    while (stopped.count) {
        // The id of one that has been killed may now be a stranger's.
        pid_t pid = stopped.rows[--stopped.count].pid;
        if (find_process(table, pid)) kill(pid, SIGCONT);
    }
    free(table.rows);
    reserve_descriptors();
}

bool is_disk_watch(uint32_t id) { return id == watch_id; }

void watch_disk(uint32_t id, struct payload *payload) {
    stop_watching_disk();
    take(payload, &room_bytes, sizeof room_bytes);
    measured = measuring;
    watch_id = id;
    has_alarmed = false;
}

int64_t check_disk(void) {
    if (!watch_id) return -1;
    int64_t left = room_bytes - (growth_of_file_system() - measured.anyones);
    if (left < 0) {
        release_descriptors();
        struct table table = descendants(getpid());
        // Others write to this file system too, so its growth alone stops nobody.
        left = room_bytes - (written_by(table) - measured.own);
        if (left < 0 || stopped.count) stop_processes(table);
        free(table.rows);
        reserve_descriptors();
        if (!has_alarmed) send_frame(watch_id, DONE, NULL, 0);
        has_alarmed = true;
    }
    return MIN(MAX(left / FASTEST_BYTES_A_US, FASTEST_POLL_US), SLOWEST_POLL_US);
}
