// Calls that would block. The supervisor leaves them unanswered, and tries them again.

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#include "../guest/frames.h"
#include "../guest/tree.h"
#include "sockets.h"

enum { RETRY_MS = 40, LONGEST_BLOCK_US = 1000 };
enum { ERESTARTSYS = 512 }; // the kernel turns it into EINTR or a new call, as the handler asks

static struct waiting {
    struct waiting *next;
    struct question question;
    long (*handle)(const struct question *);
    int64_t deadline_ms; // or 0
    bool saw_signal;
} *waiting_calls;
static bool is_retrying, is_woken;

static void interrupt(int signal) { (void)signal; }

// O_NONBLOCK would not do: the command shares that flag, and can clear it at any moment.
void limit_blocking(bool on) {
    int error = errno;
    const struct timeval period = {.tv_usec = on ? LONGEST_BLOCK_US : 0};
    if (on) sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    if (on) sigprocmask(SIG_UNBLOCK, &alarm, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
    errno = error;
}

long wait_for(const struct question *question, long (*handle)(const struct question *), int fd,
              int timeout_option) {
    if (fcntl(fd, F_GETFL) & O_NONBLOCK) return -EAGAIN;
    if (is_retrying) return ANSWERED_LATER;
    struct timeval timeout = {0};
    getsockopt(fd, SOL_SOCKET, timeout_option, &timeout, &(socklen_t){sizeof timeout});
    int64_t timeout_ms = timeout.tv_sec * 1000ll + (timeout.tv_usec + 999) / 1000;

    struct waiting **last = &waiting_calls;
    while (*last) last = &(*last)->next;
    *last = resize(NULL, sizeof **last);
    **last = (struct waiting){NULL, *question, handle, timeout_ms ? now_ms() + timeout_ms : 0, false};
    return ANSWERED_LATER;
}

void wake_waiting_calls(void) { is_woken = true; }

static uint64_t field_of(const char *status, const char *name, int base) {
    const char *field = strstr(status, name);
    return field ? strtoull(field + strlen(name), NULL, base) : 0;
}

// Once the supervisor has a call, only a fatal signal ends the wait, so it must notice the others.
static long check_signals(struct waiting *call) {
    char status[4096];
    if (!read_proc_file(call->question.pid, "status", status, sizeof status)) return ANSWERED_LATER;
    uint64_t unblocked = ~field_of(status, "\nSigBlk:", 16);
    bool for_thread = field_of(status, "\nSigPnd:", 16) & unblocked;
    bool for_process = field_of(status, "\nShdPnd:", 16) & unblocked;
    if (for_thread || (for_process && field_of(status, "\nThreads:", 10) == 1)) return -ERESTARTSYS;
    // It may be for another thread, and then this one would be handed ERESTARTSYS as it is.
    if (for_process && call->saw_signal) return -EINTR;
    call->saw_signal = for_process;
    return ANSWERED_LATER;
}

static long retry(struct waiting *call, bool is_due) {
    if (!is_waiting(&call->question)) return ANSWERED;
    long result = call->handle(&call->question);
    if (result != ANSWERED_LATER || !is_due) return result;
    return call->deadline_ms && now_ms() >= call->deadline_ms ? -EAGAIN : check_signals(call);
}

int retry_waiting_calls(void) {
    static int64_t due_ms;
    bool is_due = now_ms() >= due_ms;
    if (is_due || is_woken) {
        is_woken = false;
        is_retrying = true;
        for (struct waiting **link = &waiting_calls, *call; (call = *link);) {
            long result = retry(call, is_due);
            answer(&call->question, result);
            if (result == ANSWERED_LATER) {
                link = &call->next;
            } else {
                *link = call->next;
                free(call);
            }
        }
        is_retrying = false;
    }
    if (is_due) due_ms = now_ms() + RETRY_MS;
    return !waiting_calls ? -1 : is_woken ? 0 : RETRY_MS;
}
