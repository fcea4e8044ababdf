// The supervisor stays outside a sandbox, and answers the calls that a seccomp filter puts to it.
// A chain of filters may have one listener, so every group of supervised calls goes through here.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

// From <linux/seccomp.h>, which a musl toolchain may lack.
struct question {
    uint64_t id;
    uint32_t pid, flags; // the thread that calls
    int32_t call;
    uint32_t architecture;
    uint64_t instruction, arguments[6];
};

// A handler returns the call's result, a negated errno, or one of these. It must never block.
enum {
    // The kernel makes the call. By then the caller may have changed its memory and descriptors.
    GO_AHEAD = -5000,
    ANSWERED,       // by `give_descriptor`
    ANSWERED_LATER, // with `answer`
};
struct handler {
    int call;
    long (*handle)(const struct question *question);
    // Adds the filter's rule for this call, if only some arguments are to be asked about.
    void (*rule)(int call);
};

struct call_group {
    const struct handler *handlers; // up to one with no `handle`
    void (*rules)(void);            // optional; they come before the handlers' own
    // Takes the place of all that on a host that gives no listener. Without it, the start fails.
    void (*rules_without_supervisor)(void);
    // Optional, and called before each wait. Returns the longest wait in ms, or -1.
    int (*tend)(void);
};

extern const struct call_group FILE_CALLS;    // chmod and utime, only below the folder
extern const struct call_group PROCESS_CALLS; // signals and the like, only within the sandbox
extern const struct call_group SOCKET_CALLS;  // a loopback, and no way to the host's sockets
extern const struct call_group CLOSED_PROC_CALLS; // the sandbox's files in /proc, under Landlock
extern const struct call_group ABSENT_PROC_CALLS; // also its links, in a root with no /proc

#define GROUPS(...) ((const struct call_group *const[]){__VA_ARGS__, NULL})

// Forks. The child comes back under the filter, in order to become the guest, and the parent is
// its supervisor. Call it with the sandbox's user id, which lets the supervisor read callers'
// memory, and with the host's /proc in sight. `folder` is what the sandbox may change.
void fork_under_supervisor(const struct call_group *const *groups, const char *folder);

// The same in three steps, for a kind that forks by itself: before, in the guest, and outside.
// With an empty `folder`, the sandbox's own mounts say what it may change.
void plan_supervision(const struct call_group *const *groups);
void enter_supervision(void);
_Noreturn void supervise(pid_t guest, const char *folder);

// For handlers.
extern struct supervised {
    pid_t guest;
    const char *folder; // with no links in it
    int listener;
} supervised;

// Whether the caller still waits. If so, what was opened in /proc by its pid was its own.
bool is_waiting(const struct question *question);
void answer(const struct question *question, long result);
// Makes a copy of `fd` the call's result. Returns ANSWERED or a negated errno.
long give_descriptor(const struct question *question, int fd, bool close_on_exec);
// These return the count of bytes, which is short at the end of a mapping, or a negated errno.
ssize_t read_memory(const struct question *question, uint64_t address, void *bytes, size_t size);
ssize_t write_memory(const struct question *question, uint64_t address, const void *bytes,
                     size_t size);
int64_t now_ms(void);
bool is_below_folder(int fd);
bool is_inside(pid_t pid); // a descendant of the guest
// Takes a process's folder in /proc. Returns a folder in its own /tmp that names its threads, or -1.
int open_thread_list(int process);
