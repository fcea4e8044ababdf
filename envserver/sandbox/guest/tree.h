// The processes below another, as /proc shows them.
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process {
    pid_t pid, parent, group;
    pid_t live_thread; // /proc shows no memory and no descriptors for a main thread that has ended
    char state;
    long threads;
    uint64_t cpu_us, system_us; // with those of the children that it has waited for
    uint64_t start_ticks;       // tells it from a later process with the same id
    uint64_t resident_bytes;
    uint64_t held_bytes; // beside those, once memory.c has looked
};

struct table {
    struct process *rows;
    size_t count;
};

// A chroot has no /proc and no terminals, so its guest finds them through this descriptor.
extern int hosts_root;
// True of the launcher, which may be root. A guest has a pid namespace, an id or a supervisor.
extern bool can_signal_strangers;
// For a path in /proc or /dev that no command has chosen. It closes on exec.
int open_system_file(const char *path, int flags);

bool has_children(void);
struct process *find_process(struct table table, pid_t pid);
bool wants_to_run(char state);
bool is_alive(const struct process *process);
bool read_proc_file(pid_t pid, const char *name, char *text, size_t size);
// 0 if the label is not there.
uint64_t number_after(const char *text, const char *label);
DIR *open_proc_folder(pid_t pid, const char *name);
bool read_process(pid_t pid, const char *stat_file, struct process *process);
bool read_next_thread(pid_t pid, DIR *threads, struct process *thread);
// The caller frees the rows.
struct table descendants(pid_t root);
// Kills everything below `root` and waits for it to die. Returns the whole tree's CPU time.
uint64_t kill_descendants(pid_t root);
// For a subreaper: no process is left below it, however fast they fork. `reap` must not block.
void kill_all_children(void (*reap)(void));
