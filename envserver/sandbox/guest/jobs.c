#include "jobs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

// The most that a pipe can hold. Anything more was written by a child that lives on.
enum { MAX_PIPE_BYTES = 1024 * 1024 };
enum { CONTROL_D = 4, DELETE = 127 };
// A terminal that edits lines itself drops what passes 4,095 bytes in one.
enum { MAX_LINE_BYTES = 2000 };

struct job *jobs;

static size_t smaller(uint64_t a, uint64_t b) { return a < b ? a : b; }

struct job *new_job(uint32_t id, enum job_kind kind) {
    struct job *job = resize(NULL, sizeof *job);
    *job = (struct job){
        .next = jobs,
        .id = id,
        .kind = kind,
        .socket = -1,
        .input = -1,
        .outputs = {{.fd = -1}, {.fd = -1}},
    };
    return jobs = job;
}

struct job *find_job(uint32_t id) {
    for (struct job *job = jobs; id && job; job = job->next)
        if (job->id == id) return job;
    return NULL;
}

void close_fd(int *fd) {
    if (*fd >= 0) close(*fd);
    *fd = -1;
}

void close_input(struct job *job) {
    close_fd(&job->input);
    free(job->pending);
    job->pending = NULL;
}

void close_job(struct job *job) {
    job->id = 0;
    close_input(job);
    close_fd(&job->socket);
    close_fd(&job->outputs[0].fd);
    close_fd(&job->outputs[1].fd);
}

void drop_jobs(void) {
    for (struct job *job = jobs; job; job = job->next) {
        if (job->kind != COMMAND) close_job(job);
        job->id = 0;
        close_input(job);
    }
}

void fail_job(struct job *job, int error) {
    send_failure(job->id, error);
    close_job(job);
}

void free_closed_jobs(void) {
    for (struct job **link = &jobs; *link;) {
        struct job *job = *link;
        if (job->id || job->outputs[0].fd >= 0 || job->outputs[1].fd >= 0) {
            link = &job->next;
            continue;
        }
        *link = job->next;
        free(job->outputs[0].tail);
        free(job->outputs[1].tail);
        free(job);
    }
}

// After some text, the end-of-file key hands a part of a line to the reader, and is not read.
static void break_long_lines(struct job *job, size_t from) {
    struct termios mode;
    if (tcgetattr(job->input, &mode) < 0 || !(mode.c_lflag & ICANON) || !mode.c_cc[VEOF]) return;
    for (size_t at = from; at < job->pending_size; at++) {
        unsigned char key = job->pending[at];
        job->line_size = key == '\n' || key == '\r' ? 0 : job->line_size + 1;
        bool is_text = key == '\t' || (key >= ' ' && key != DELETE);
        if (job->line_size < MAX_LINE_BYTES || !is_text) continue;
        job->pending = resize(job->pending, job->pending_size + 1);
        at++;
        memmove(job->pending + at + 1, job->pending + at, job->pending_size++ - at);
        job->pending[at] = mode.c_cc[VEOF];
        job->line_size = 0;
    }
}

// The interrupt key discards unread input, but the kernel does not see it behind a full buffer.
static void make_way_for_interrupt(struct job *job, const struct payload *keys) {
    struct termios mode;
    if (keys->left != 1 || tcgetattr(job->input, &mode) < 0) return;
    if (!(mode.c_lflag & ISIG) || (cc_t)*keys->next != mode.c_cc[VINTR]) return;
    job->pending_written = job->pending_size;
    int other_end = ioctl(job->input, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (other_end >= 0) tcflush(other_end, TCIFLUSH);
    close_fd(&other_end);
}

void queue_input(struct job *job, struct payload *payload, bool owes_taken) {
    if (!job->pending) job->pending_size = job->pending_written = 0;
    size_t earlier = job->pending_size;
    if (job->owes_taken || earlier > 2 * CHUNK_BYTES) {
        fail_job(job, EPROTO);
        return;
    }
    job->owes_taken = owes_taken;
    if (job->on_terminal) make_way_for_interrupt(job, payload);
    job->pending_size += payload->left;
    job->pending = resize(job->pending, job->pending_size);
    take(payload, job->pending + earlier, payload->left);
    if (job->on_terminal) break_long_lines(job, earlier);
    pump_input(job);
}

void end_input(struct job *job) {
    job->input_ends = true;
    if (job->pending || job->input < 0) return;
    if (job->on_terminal) { // which has no end but the key for it
        job->on_terminal = false;
        job->pending = memset(resize(NULL, 1), CONTROL_D, 1);
        job->pending_size = 1;
        job->pending_written = 0;
        pump_input(job);
        return;
    }
    shutdown(job->input, SHUT_WR); // a connection stays open for reading
    close_input(job);
}

void pump_input(struct job *job) {
    while (job->pending_written < job->pending_size) {
        ssize_t written = write(job->input, job->pending + job->pending_written,
                                job->pending_size - job->pending_written);
        if (written >= 0) {
            job->pending_written += written;
        } else if (errno == EAGAIN) {
            return;
        } else if (job->kind == COMMAND) {
            break; // a command need not read its input
        } else {
            fail_job(job, errno);
            return;
        }
    }
    free(job->pending);
    job->pending = NULL;
    if (job->owes_taken) send_frame(job->id, TAKEN, NULL, 0);
    job->owes_taken = false;
    if (job->input_ends) end_input(job);
}

static void send_output(struct job *job, int stream, const char *data, size_t size) {
    for (size_t sent = 0; sent < size; sent += CHUNK_BYTES)
        send_frame(job->id, stream ? ERROR_OUTPUT : OUTPUT, data + sent,
                   smaller(size - sent, CHUNK_BYTES));
}

static void keep_tail(struct output *output, const char *data, size_t size) {
    if (!output->tail) output->tail = resize(NULL, output->tail_size);
    while (size) {
        size_t at = output->overflow % output->tail_size;
        size_t count = smaller(size, output->tail_size - at);
        memcpy(output->tail + at, data, count);
        output->overflow += count;
        data += count;
        size -= count;
    }
}

bool wants_output(const struct job *job, int stream) {
    const struct output *output = &job->outputs[stream];
    return output->fd >= 0 && (!job->id || output->credit || output->tail_size);
}

size_t pump_output(struct job *job, int stream) {
    static char chunk[CHUNK_BYTES];
    struct output *output = &job->outputs[stream];
    if (!wants_output(job, stream)) return 0;

    bool sending = job->id && output->credit;
    size_t wanted = sending ? smaller(output->credit, sizeof chunk) : sizeof chunk;
    ssize_t count = read(output->fd, chunk, wanted);
    if (count < 0 && errno == EAGAIN) return 0;
    if (count <= 0) {
        if (job->kind != COMMAND && count < 0) fail_job(job, errno);
        if (job->kind != COMMAND && count == 0) send_frame(job->id, DONE, NULL, 0);
        close_fd(&output->fd);
        return 0;
    }
    if (sending) {
        output->credit -= count;
        send_output(job, stream, chunk, count);
    } else if (job->id) {
        keep_tail(output, chunk, count);
    }
    return count;
}

uint64_t flush_output(struct job *job, int stream) {
    struct output *output = &job->outputs[stream];
    if (!output->tail_size) output->credit = MAX_PIPE_BYTES;
    for (size_t total = 0, count = 1; count && total < MAX_PIPE_BYTES; total += count)
        count = pump_output(job, stream);
    if (!output->tail) return 0;

    size_t kept = smaller(output->overflow, output->tail_size);
    size_t oldest = (output->overflow - kept) % output->tail_size;
    send_output(job, stream, output->tail + oldest, kept - oldest);
    send_output(job, stream, output->tail, oldest);
    return output->overflow - kept;
}
