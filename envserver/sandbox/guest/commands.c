#include "commands.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "forks.h"
#include "seccomp.h"
#include "settings.h"
#include "tree.h"

enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127, KILLED_BY_SIGNAL = 128 };
enum { LANDLOCK_RESTRICT_SELF = 446 };
// All sandboxes draw terminals from the kernel's one pool.
enum { MAX_TERMINALS = 16 };

static char **take_strings(struct payload *payload, uint32_t count) {
    if (count > payload->left) count = payload->left + 1; // take_string refuses the excess
    char **strings = resize(NULL, (count + 1) * sizeof *strings);
    for (uint32_t i = 0; i < count; i++) strings[i] = take_string(payload);
    strings[count] = NULL;
    return strings;
}

static bool open_pipes(struct job *job, int child[3]) {
    int *ours[] = {&job->input, &job->outputs[0].fd, &job->outputs[1].fd};
    for (int fd = 0; fd < 3; fd++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0) return false;
        *ours[fd] = ends[fd == STDIN_FILENO];
        child[fd] = ends[fd != STDIN_FILENO];
        fcntl(*ours[fd], F_SETFL, O_NONBLOCK);
    }
    return true;
}

static int count_terminals(void) {
    int count = 0;
    for (struct job *job = jobs; job; job = job->next)
        count += job->has_terminal && job->outputs[0].fd >= 0;
    return count;
}

static bool open_terminal(struct job *job, int child[3], struct winsize size) {
    errno = ENOSPC;
    if (count_terminals() >= MAX_TERMINALS) return false;
    int master = open_system_file("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK);
    job->outputs[0].fd = master;
    if (master < 0 || unlockpt(master) < 0 || ioctl(master, TIOCSWINSZ, &size) < 0) return false;
    const char *name = ptsname(master);
    for (int fd = 0; fd < 3; fd++)
        if (!name || (child[fd] = open_system_file(name, O_RDWR | O_NOCTTY)) < 0) return false;
    job->has_terminal = job->on_terminal = true;
    job->input = fcntl(master, F_DUPFD_CLOEXEC, 0);
    return job->input >= 0;
}

static _Noreturn void give_up(const char *name) {
    int error = errno;
    fprintf(stderr, "%s: %s\n", name, strerror(error));
    _exit(error == ENOENT ? NOT_FOUND : CANNOT_EXECUTE);
}

static _Noreturn void become_command(const struct spawn_request *request, const int streams[3],
                                     const char *folder, char **arguments, char **variables) {
    // These replace the channel. Every other descriptor closes on exec.
    for (int fd = 0; fd < 3; fd++)
        if (dup2(streams[fd], fd) < 0) _exit(CANNOT_EXECUTE);
    setsid();
    if (request->rows) ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    // Orphans stay below the command while it lives, so that its whole tree can be found.
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0) mark_tree();
    if (settings.landlock >= 0 && syscall(LANDLOCK_RESTRICT_SELF, settings.landlock, 0) < 0)
        give_up("landlock");

    struct rlimit file_size = {request->max_file_bytes, request->max_file_bytes};
    setrlimit(RLIMIT_FSIZE, &file_size);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    // SIGXFSZ stays ignored: a write past the limit then fails with a message.
    for (int number = 1; number < NSIG; number++)
        if (number != SIGXFSZ) signal(number, SIG_DFL);

    if (chdir(folder) < 0) give_up(folder);
    environ = variables;
    if (getenv("ENVSERVER_COUNT_CHILDREN") && count_children() < 0) give_up("seccomp");
    const char *program = arguments[0] ? arguments[0] : "";
    execvp(program, arguments);
    give_up(program);
}

void spawn_command(uint32_t id, struct payload *payload) {
    struct spawn_request request;
    take(payload, &request, sizeof request);
    const char *folder = take_string(payload);
    char **arguments = take_strings(payload, request.argument_count);
    char **variables = take_strings(payload, request.variable_count);

    struct job *job = new_job(id, COMMAND);
    job->kills_before = count_kills();
    for (int stream = 0; stream < 2; stream++) {
        job->outputs[stream].credit = request.streams[stream].credit;
        job->outputs[stream].tail_size = request.streams[stream].tail;
    }

    int streams[] = {-1, -1, -1};
    struct winsize size = {.ws_row = request.rows, .ws_col = request.columns};
    bool opened = request.rows ? open_terminal(job, streams, size) : open_pipes(job, streams);
    if (opened && request.origin == WARM_PARENT) opened = connect_warm_parent(&streams[STDIN_FILENO]);
    // Not vfork: another command could stop the child before its exec, and the guest with it.
    bool is_call = request.origin == FORK;
    pid_t pid = !opened ? -1 : is_call ? fork_warm_parent(streams, reap_children) : fork();
    if (pid == 0) become_command(&request, streams, folder, arguments, variables);
    if (pid < 0)
        fail_job(job, errno);
    else
        job->pid = pid;
    if (pid > 0 && is_call) send_frame(id, READY, NULL, 0);

    for (int fd = 0; fd < 3; fd++) close_fd(&streams[fd]);
    free(arguments);
    free(variables);
}

bool may_be_busy(void) {
    if (!has_warm_parent()) return has_children();
    int running = 0;
    for (struct job *job = jobs; job; job = job->next) running += job->pid > 0;
    return running > 1;
}

// The root goes last, or its children would be handed to the guest and lost among the others.
static void kill_below(struct job *job) {
    kill(job->pid, SIGSTOP);
    kill(-job->pid, SIGSTOP);
    uint64_t cpu_us = kill_tree(job->pid);
    if (cpu_us > job->killed_cpu_us) job->killed_cpu_us = cpu_us;
}

void signal_command(struct job *job, int number) {
    if (!job->pid || job->killed) return;
    kill_below(job);
    kill(job->pid, number);
    kill(job->pid, SIGCONT);
}

void kill_command(struct job *job) {
    if (!job->pid || job->killed) return;
    job->killed = true;
    if (is_fork(job->pid)) {
        kill(job->pid, SIGKILL);
        return;
    }
    kill_below(job);
    kill(-job->pid, SIGKILL);
    kill(job->pid, SIGKILL);
}

static void report_exit(struct job *job, int status, const struct rusage *usage) {
    // `wait4` misses killed children, except those reaped before SIGSTOP took hold. So no sum.
    uint64_t cpu_us = cpu_microseconds(usage);
    struct kills kills = count_kills();
    struct exit_report report = {
        .cpu_us = cpu_us > job->killed_cpu_us ? cpu_us : job->killed_cpu_us,
        .peak_memory_bytes = usage->ru_maxrss * 1024ull,
        .written_bytes = (uint64_t)usage->ru_oublock * BLOCK_BYTES,
        .exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : KILLED_BY_SIGNAL + WTERMSIG(status),
        .out_of_memory = kills.memory != job->kills_before.memory,
        .too_many_processes = kills.processes != job->kills_before.processes,
    };
    for (int stream = 0; stream < 2; stream++)
        report.dropped_bytes[stream] = flush_output(job, stream);
    send_frame(job->id, DONE, &report, sizeof report);

    // The outputs stay open, so that a child in the background gets no SIGPIPE.
    job->id = 0;
    close_input(job);
    // But a terminal hangs up, as over ssh. Not every kernel says when its last user has gone.
    if (job->has_terminal) close_fd(&job->outputs[0].fd);
}

void reap_children(void) {
    int status;
    struct rusage usage;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
        note_exit(pid, &usage);
        for (struct job *job = jobs; job; job = job->next) {
            if (job->pid != pid) continue;
            job->pid = 0;
            if (job->id) report_exit(job, status, &usage);
        }
    }
}
