// A job is anything that moves bytes for the host: a command, a file or a connection.
#pragma once

#include <sys/types.h>

#include "frames.h"
#include "processes.h"

enum job_kind { COMMAND, TRANSFER, LISTENER, CONNECTING, ACCEPTING };

struct output {
    int fd;
    uint64_t credit;
    char *tail; // a ring of the last bytes that had no credit
    uint32_t tail_size;
    uint64_t overflow; // how many bytes had no credit
};

struct job {
    struct job *next;
    uint32_t id; // 0 once the host has been told the end; later output is then thrown away
    enum job_kind kind;
    int socket; // while listening, connecting or accepting

    int input;
    char *pending;
    size_t pending_size, pending_written;
    size_t line_size; // typed on a terminal since its line was last handed over
    bool input_ends, owes_taken, has_terminal, on_terminal;

    struct output outputs[2];

    pid_t pid;
    bool killed;
    uint64_t killed_cpu_us; // of the whole tree, at the moment that it was killed
    struct kills kills_before;
};

extern struct job *jobs;

struct job *new_job(uint32_t id, enum job_kind kind);
struct job *find_job(uint32_t id);
// Closes what the job holds. It is freed by `free_closed_jobs`, so pointers stay good until then.
void close_job(struct job *job);
// The host has gone. Commands live on in the background, and all else is closed.
void drop_jobs(void);
void fail_job(struct job *job, int error);
void free_closed_jobs(void);
void close_fd(int *fd);

void queue_input(struct job *job, struct payload *payload, bool owes_taken);
void end_input(struct job *job);
void close_input(struct job *job);
void pump_input(struct job *job);

bool wants_output(const struct job *job, int stream);
// Moves one chunk, and returns its size.
size_t pump_output(struct job *job, int stream);
// Sends what a command that has ended left in a stream. Returns how many bytes were dropped.
uint64_t flush_output(struct job *job, int stream);
