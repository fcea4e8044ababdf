// Calls that name a process. To a command, the host's other processes do not exist.

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "../guest/bpf.h"
#include "../guest/tree.h"
#include "supervisor.h"

enum { PIDFD_OPEN = 434, DEEPEST_TREE = 4096 };

bool is_inside(pid_t pid) {
    struct process process;
    for (int depth = 0; depth < DEEPEST_TREE && read_process(pid, "stat", &process); depth++) {
        if (process.parent == supervised.guest) return true;
        pid = process.parent;
    }
    return false;
}

// A group lies within one session, so one member speaks for all.
static bool group_is_inside(pid_t group) {
    struct table table = descendants(supervised.guest);
    bool found = false;
    for (size_t i = 0; i < table.count; i++) found |= table.rows[i].group == group;
    free(table.rows);
    return found && group != supervised.guest;
}

static long check_target(const struct question *question) {
    pid_t target = question->arguments[0];
    if (question->call == SYS_setpriority) {
        if ((int)question->arguments[0] != PRIO_PROCESS) return -EPERM;
        target = question->arguments[1];
    }
    if (question->call == SYS_fcntl) target = question->arguments[2];
    bool is_group = (question->call == SYS_kill || question->call == SYS_fcntl) && target < 0;
    return (is_group ? group_is_inside(-target) : is_inside(target)) ? GO_AHEAD : -ESRCH;
}

// A pid of 0 is the caller.
static void unless_about_itself(int number) {
    uint16_t call = begin_call(number);
    load_argument(number == SYS_setpriority ? 1 : 0);
    return_if(IF_EQUAL, 0, ALLOW);
    end_call(call, ASK_SUPERVISOR);
}

// A file's owner is sent a signal of the caller's choice. The guest refuses the other ways to set one.
static void if_it_sets_an_owner(int number) {
    uint16_t call = begin_call(number);
    load_argument(1);
    return_unless(IF_EQUAL, F_SETOWN, ALLOW);
    load_argument(2);
    return_if(IF_EQUAL, 0, ALLOW);
    end_call(call, ASK_SUPERVISOR);
}

static const struct handler HANDLERS[] = {
    {SYS_fcntl, check_target, if_it_sets_an_owner},
    {SYS_kill, check_target, unless_about_itself},
    {SYS_tkill, check_target, unless_about_itself},
    {SYS_tgkill, check_target, unless_about_itself},
    {SYS_rt_sigqueueinfo, check_target, unless_about_itself},
    {SYS_rt_tgsigqueueinfo, check_target, unless_about_itself},
    {PIDFD_OPEN, check_target, unless_about_itself},
    {SYS_prlimit64, check_target, unless_about_itself},
    {SYS_sched_setaffinity, check_target, unless_about_itself},
    {SYS_sched_setattr, check_target, unless_about_itself},
    {SYS_sched_setparam, check_target, unless_about_itself},
    {SYS_sched_setscheduler, check_target, unless_about_itself},
    {SYS_setpriority, check_target, unless_about_itself},
    {0},
};

const struct call_group PROCESS_CALLS = {.handlers = HANDLERS};
