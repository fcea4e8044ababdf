// The guest's only link to the host: little-endian frames on standard input and output.
// envserver/sandbox/frames.py is the other side, and the two must agree.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PACKED __attribute__((packed))

enum { PROTOCOL_VERSION = 3, CHUNK_BYTES = 64 * 1024, MAX_REQUEST_BYTES = 4 * 1024 * 1024 };

// `id` names a job. The host chooses it, and a frame for a job that has gone is ignored.
struct header {
    uint32_t size, id;
    uint8_t type;
} PACKED;

enum request {
    SPAWN = 1, // struct spawn_request, then the folder, arguments and variables as C strings
    READ,      // u32 credit, path
    WRITE,     // path
    LIST,      // u32 most bytes to send, path, names of folders to leave out
    CONNECT,   // u32 credit, u32 port
    LISTEN,    // u32 port
    ACCEPT,    // u32 credit, u32 id of a LISTEN job
    INPUT,     // bytes; the next may follow once TAKEN has come back
    INPUT_END,
    CREDIT, // u32 further bytes of OUTPUT that the host has room for
    KILL,   // a command, with everything that it started. With a u32, the command gets that signal
    CLOSE,
    KILL_ALL,
    USAGE,
    PAUSE,   // after its DONE the guest sends nothing until the next request, which may be RESUME
    RESUME,
    RESTART, // a copy of a paused guest has a new host: its jobs are dropped, and it greets again
    SHORT_INPUT, // like INPUT with no TAKEN. Between two INPUTs, they may add up to one chunk
    MEASURING,   // a path on the disk, which the host is about to measure. It has no reply
    WATCH_DISK,  // a u64 of room. DONE says that it may have run out since MEASURING.
                 // Processes may then stand still until its CLOSE, or the next WATCH_DISK
};

enum reply {
    READY = 1, // the job is open; with id 0, the guest is, and the u32 is its version
    OUTPUT,
    ERROR_OUTPUT,
    TAKEN,
    DONE,   // struct exit_report, struct usage_report, a u8 that says a LIST is whole, or nothing
    FAILED, // u32 errno
};

// A stream sends `credit` bytes. It then waits for more or, if `tail` is set, drops all but the
// last `tail` bytes and sends those when the command ends.
struct stream_request {
    uint32_t credit, tail;
} PACKED;

enum origin {
    PROGRAM,
    WARM_PARENT, // its input is a socket, on which it is sent the three streams of each FORK
    FORK,        // the warm parent answers with the pid of a process that is the guest's child.
                 // It gets READY, and USAGE then speaks of this fork alone
};

struct spawn_request {
    uint64_t max_file_bytes;
    uint32_t argument_count, variable_count;
    uint16_t rows, columns; // no terminal when 0
    struct stream_request streams[2];
    uint8_t origin;
} PACKED;

struct exit_report {
    uint64_t cpu_us, peak_memory_bytes, written_bytes, dropped_bytes[2];
    uint32_t exit_code;
    uint8_t out_of_memory, too_many_processes;
} PACKED;

struct usage_report {
    uint64_t cpu_us, unlinked_bytes;
    uint32_t processes;
    uint8_t runnable;
} PACKED;

struct file_entry { // followed by the path as a C string
    uint64_t size, changed_ns;
    uint8_t just_changed;
} PACKED;

// The unread part of a request. A read past its end stops the guest: the host is at fault.
struct payload {
    char *next;
    size_t left;
};

void take(struct payload *payload, void *value, size_t size);
uint32_t take_u32(struct payload *payload);
char *take_string(struct payload *payload);

// Reads what has arrived and handles each whole frame. False once the host has gone.
bool receive_frames(void (*handle)(struct header, struct payload *));
void send_frame(uint32_t id, enum reply type, const void *data, size_t size);
void send_failure(uint32_t id, int error);

_Noreturn void die(const char *what);
// Like realloc, but never null.
void *resize(void *memory, size_t size);
