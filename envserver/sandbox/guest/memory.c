#include "memory.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "holdings.h"
#include "ipc.h"
#include "processes.h"
#include "settings.h"
#include "sockets.h"

enum { SURVEY_EVERY_US = 100000, SURVEY_SHARE_OF_TIME = 20, POLL_IS_LATE_US = 1000000 };
// What the kernel keeps for each, roughly. An idle pipe holds on to up to two pages.
enum { DESCRIPTOR_BYTES = 256, PIPE_BYTES = 4096, SOCKET_BYTES = 2048 };
enum { KCMP_VM = 1, MOST_LOOKALIKES = 4 };

// As of the last survey, which looks at every descriptor and so is not for every poll.
static int64_t memfd_bytes, kernel_bytes, survey_due_us, system_us_at_survey;

static int64_t system_us_of(struct table table) {
    int64_t total = 0;
    for (size_t i = 0; i < table.count; i++) total += table.rows[i].system_us;
    return total;
}

static int64_t charge_holders(struct files files, uint64_t each) {
    for (size_t i = 0; i < files.count; i++)
        files.rows[i].holder->held_bytes += files.rows[i].bytes + each;
    return total_bytes(files) + files.count * each;
}

// Empty if it has ended. The sizes come after its groups, of which it can have 65,536.
static const char *status_of(const struct process *process) {
    static char text[1 << 20];
    return read_proc_file(process->live_thread, "status", text, sizeof text) ? text : "";
}

// Reading a large mapping sparsely fills these, and nothing else.
static int64_t page_table_bytes(const struct process *process) {
    return number_after(status_of(process), "\nVmPTE:") * 1024;
}

static void survey(struct table table) {
    int64_t started_us = now_us();
    kernel_bytes = 0;
    for (struct process *row = table.rows; row < table.rows + table.count; row++)
        kernel_bytes += row->held_bytes = page_table_bytes(row);
    struct holdings all = find_holdings(table);
    measure_sockets(all.sockets);
    kernel_bytes += charge_holders(all.pipes, PIPE_BYTES) +
                    charge_holders(all.sockets, SOCKET_BYTES) + all.descriptors * DESCRIPTOR_BYTES;
    memfd_bytes = charge_holders(all.memfds, 0);
    free_holdings(&all);
    system_us_at_survey = system_us_of(table);
    int64_t ended_us = now_us();
    survey_due_us = ended_us + MAX(SURVEY_EVERY_US, SURVEY_SHARE_OF_TIME * (ended_us - started_us));
}

static bool survey_is_due(struct table table, int64_t room) {
    static int64_t polled_us;
    int64_t now = now_us(), system_us = system_us_of(table);
    // A sandbox that wakes gets the full time, so that a short step pays for no survey.
    if (now - polled_us > POLL_IS_LATE_US) survey_due_us = now + SURVEY_EVERY_US;
    polled_us = now;
    system_us_at_survey = MIN(system_us_at_survey, system_us); // it falls when a command ends
    // It takes time in the kernel to fill anything that a survey finds.
    return now >= survey_due_us || (system_us - system_us_at_survey) * FASTEST_BYTES_A_US > room;
}

static uint64_t resident_now(pid_t pid) {
    struct process process;
    return read_process(pid, "stat", &process) ? process.resident_bytes : 0;
}

// As a child does between vfork and exec. Docker's filter refuses kcmp, and there the sizes must
// tell. They could be made to match, so only a few are believed.
static bool uses_parents_memory(const struct process *child, int *lookalikes) {
    if (child->parent == getpid()) return false;
    // Main threads that have ended have no memory, and so would compare as equal.
    long order = syscall(SYS_kcmp, child->parent, child->live_thread, KCMP_VM, 0, 0);
    if (order >= 0) return order == 0;
    uint64_t before = resident_now(child->parent), own = resident_now(child->pid);
    uint64_t after = resident_now(child->parent);
    return own && own >= MIN(before, after) && own <= MAX(before, after) &&
           ++*lookalikes <= MOST_LOOKALIKES;
}

// Unlike the resident sizes, this counts a page once, though several processes map it, or it is
// also in `in_files`. As in a cgroup, pages that the kernel can read again from a disk are free.
static int64_t exact_bytes(struct table table, int64_t in_files) {
    int64_t private = 0, shared = 0;
    int lookalikes = 0;
    for (struct process *row = table.rows; row < table.rows + table.count; row++) {
        if (uses_parents_memory(row, &lookalikes)) continue;
        char text[2048] = "";
        read_proc_file(row->live_thread, "smaps_rollup", text, sizeof text);
        if (strstr(text, "\nPss_Anon:")) {
            private += number_after(text, "\nPss_Anon:") * 1024;
            shared += number_after(text, "\nPss_Shmem:") * 1024;
            continue;
        }
        // An older kernel, gVisor, or a process that is not dumpable.
        int64_t whole = *text ? number_after(text, "\nPss:") * 1024 : row->resident_bytes;
        const char *status = status_of(row);
        // gVisor does not say which pages are shared, so any may be.
        bool is_divided = strstr(status, "\nRssShmem:");
        int64_t part = number_after(status, is_divided ? "\nRssShmem:" : "\nVmRSS:") * 1024;
        part = MIN(part, whole);
        shared += part;
        private += MIN(whole - part, (int64_t)number_after(status, "\nRssAnon:") * 1024);
    }
    return private + MAX(shared, in_files);
}

static int64_t room_beside(struct table table) {
    struct ipc_usage ipc = measure_ipc();
    int64_t left = settings.memory_bytes - ipc.other_bytes - kernel_bytes;
    int64_t in_files = ipc.segment_bytes + shm_folder_bytes() + memfd_bytes, most = in_files;
    for (size_t i = 0; i < table.count; i++) most += table.rows[i].resident_bytes;
    // Only near the limit is the exact figure worth its cost.
    return left - (most <= left ? most : exact_bytes(table, in_files));
}

static int64_t weight_of(const struct process *process) {
    return process->resident_bytes + process->held_bytes;
}

static int compare_weights(const void *first, const void *second) {
    return (weight_of(first) < weight_of(second)) - (weight_of(first) > weight_of(second));
}

static void free_memory(struct table table, int64_t excess) {
    qsort(table.rows, table.count, sizeof *table.rows, compare_weights);
    struct ipc_usage ipc = measure_ipc();
    // No death frees these, and their maker is not known.
    if ((int64_t)(ipc.segment_bytes + ipc.other_bytes) > weight_of(table.rows)) {
        kill_descendants(getpid());
        remove_ipc();
        return;
    }
    for (size_t i = 0; i < table.count && excess > 0; i++) {
        kill(table.rows[i].pid, SIGKILL);
        excess -= weight_of(&table.rows[i]);
    }
}

int64_t enforce_memory_limit(struct table table) {
    if (!table.count) return settings.memory_bytes;
    int64_t room = room_beside(table);
    if (room >= 0 && !survey_is_due(table, room)) return room;
    // Twice, since memory can pass from one holder to another while they are read.
    for (int reading = 0; reading < 2; reading++) {
        survey(table);
        if ((room = room_beside(table)) >= 0) return room;
    }
    free_memory(table, -room);
    return room;
}
