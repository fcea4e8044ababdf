// The guest: the only program that envserver adds to a sandbox. It does what the host asks over
// one byte stream, holds no task or reward logic, and exits when that stream closes.

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands.h"
#include "disk.h"
#include "files.h"
#include "forks.h"
#include "listing.h"
#include "ports.h"
#include "processes.h"
#include "seccomp.h"
#include "settings.h"
#include "sockets.h"

enum { OPEN_FILES = 1024, MOST_OPEN_FILES = 4096, MOST_QUEUED_BYTES = 800 * 1024 };
enum { CHANNEL_SLOT, CHILDREN_SLOT, FIRST_JOB_SLOT };
enum role { FIRST_OUTPUT, SECOND_OUTPUT, JOB_INPUT, JOB_SOCKET };

static struct pollfd *watched;
static struct watcher {
    struct job *job;
    enum role role;
} *watchers;
static size_t watched_count, watched_capacity;
static bool paused;
static int64_t limits_due_us, disk_due_us;

static void greet(void) { send_frame(0, READY, &(uint32_t){PROTOCOL_VERSION}, sizeof(uint32_t)); }

static void handle_job_request(struct job *job, enum request type, struct payload *payload) {
    switch (type) {
    case INPUT:
    case SHORT_INPUT: queue_input(job, payload, type == INPUT); break;
    case INPUT_END: end_input(job); break;
    case CREDIT: job->outputs[0].credit += take_u32(payload); break;
    case KILL:
        if (payload->left)
            signal_command(job, take_u32(payload));
        else
            kill_command(job);
        break;
    case CLOSE:
        kill_command(job);
        close_job(job);
        break;
    default: fail_job(job, ENOSYS);
    }
}

static void handle_request(struct header header, struct payload *payload) {
    paused = header.type == PAUSE;
    switch (header.type) {
    case SPAWN: spawn_command(header.id, payload); break;
    case READ: read_file(header.id, payload); break;
    case WRITE: write_file(header.id, payload); break;
    case LIST: list_files(header.id, payload); break;
    case CONNECT: connect_port(header.id, payload); break;
    case LISTEN: listen_on_port(header.id, payload); break;
    case ACCEPT: accept_connection(header.id, payload); break;
    case KILL_ALL:
        kill_everything(reap_children);
        send_frame(header.id, DONE, NULL, 0);
        break;
    case PAUSE: send_frame(header.id, DONE, NULL, 0); break;
    case RESUME: break;
    case RESTART:
        drop_jobs();
        stop_watching_disk();
        greet();
        break;
    case USAGE: {
        struct usage_report report = has_warm_parent() ? measure_fork() : measure_usage();
        send_frame(header.id, DONE, &report, sizeof report);
        break;
    }
    case MEASURING: begin_measuring(payload); break;
    case WATCH_DISK:
        watch_disk(header.id, payload);
        disk_due_us = 0;
        break;
    default: {
        struct job *job = find_job(header.id);
        if (header.type == CLOSE && is_disk_watch(header.id)) stop_watching_disk();
        if (job) handle_job_request(job, header.type, payload);
    }
    }
}

static void watch(int fd, short events, struct job *job, enum role role) {
    if (watched_count == watched_capacity) {
        watched_capacity = watched_capacity * 2 + 8;
        watched = resize(watched, watched_capacity * sizeof *watched);
        watchers = resize(watchers, watched_capacity * sizeof *watchers);
    }
    watched[watched_count] = (struct pollfd){.fd = fd, .events = events};
    watchers[watched_count++] = (struct watcher){job, role};
}

static void watch_job(struct job *job) {
    for (int stream = FIRST_OUTPUT; stream <= SECOND_OUTPUT; stream++)
        if (wants_output(job, stream)) watch(job->outputs[stream].fd, POLLIN, job, stream);
    if (job->pending) watch(job->input, POLLOUT, job, JOB_INPUT);
    if (job->kind == CONNECTING) watch(job->socket, POLLOUT, job, JOB_SOCKET);
    if (job->kind == ACCEPTING) watch(job->socket, POLLIN, job, JOB_SOCKET);
}

static void serve_job(struct job *job, enum role role) {
    if (role == JOB_SOCKET)
        finish_connection(job);
    else if (role != JOB_INPUT)
        pump_output(job, role);
    else if (job->pending)
        pump_input(job);
}

static void run_if_due(int64_t (*check)(void), int64_t *due_us) {
    if (now_us() < *due_us) return;
    int64_t wait_us = check();
    *due_us = wait_us < 0 ? INT64_MAX : now_us() + wait_us;
}

// Returns how long the guest may sleep, in milliseconds as poll(2) takes them.
static int poll_limits(void) {
    if (MIN(limits_due_us, disk_due_us) == INT64_MAX || !may_be_busy()) return -1;
    run_if_due(enforce_limits, &limits_due_us);
    run_if_due(check_disk, &disk_due_us);
    int64_t due_us = MIN(limits_due_us, disk_due_us), now = now_us();
    return due_us == INT64_MAX ? -1 : due_us < now ? 0 : (due_us - now + 999) / 1000;
}

static void lower_resource_limits(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0) die("reading a resource limit");
    if (files.rlim_max > MOST_OPEN_FILES) files.rlim_max = MOST_OPEN_FILES;
    files.rlim_cur = files.rlim_max < OPEN_FILES ? files.rlim_max : OPEN_FILES;
    if (setrlimit(RLIMIT_NOFILE, &files) < 0 || setrlimit(RLIMIT_CORE, &(struct rlimit){0}) < 0)
        die("setting a resource limit");
    struct rlimit queues; // POSIX message queues
    if (getrlimit(RLIMIT_MSGQUEUE, &queues) == 0 && queues.rlim_max > MOST_QUEUED_BYTES)
        setrlimit(RLIMIT_MSGQUEUE, &(struct rlimit){MOST_QUEUED_BYTES, MOST_QUEUED_BYTES});
}

// Returns a descriptor that is readable when a child has ended.
static int become_init(void) {
    // Commands have the guest's user id. This keeps them from its memory and its descriptors.
    if (prctl(PR_SET_DUMPABLE, 0) < 0) die("refusing tracers");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    umask(022);

    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_SETMASK, &children, NULL);
    int fd = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0) die("watching children");
    return fd;
}

int main(int argc, char **argv) {
    read_settings(argv + (argc > 0));
    lower_resource_limits();
    open_own_counters();
    if (settings.memory_bytes) open_socket_diagnostics();
    int children = become_init();
    if (settings.filters) install_seccomp_filter();
    reserve_descriptors();
    greet();

    for (;;) {
        while (paused && receive_frames(handle_request)) continue;
        free_closed_jobs();
        watched_count = 0;
        watch(STDIN_FILENO, POLLIN, NULL, 0);
        watch(children, POLLIN, NULL, 0);
        for (struct job *job = jobs; job; job = job->next) watch_job(job);

        if (poll(watched, watched_count, poll_limits()) < 0) continue;

        for (size_t slot = FIRST_JOB_SLOT; slot < watched_count; slot++)
            if (watched[slot].revents) serve_job(watchers[slot].job, watchers[slot].role);
        struct signalfd_siginfo unused;
        if (watched[CHILDREN_SLOT].revents && read(children, &unused, sizeof unused) > 0)
            reap_children();
        if (watched[CHANNEL_SLOT].revents && !receive_frames(handle_request)) break;
    }
    kill_everything(reap_children);
    return 0;
}
