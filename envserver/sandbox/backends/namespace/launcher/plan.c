// The launcher's command line, and the few helpers that every step uses.

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher.h"

long check(long result, const char *step, const char *detail) {
    if (result >= 0) return result;
    // In one write, because the host stops listening after the first.
    char line[512];
    snprintf(line, sizeof line, "%s%s%.350s: %s\n", step, *detail ? " " : "", detail,
             strerror(errno));
    fputs(line, stderr);
    exit(1);
}

bool is(const struct option *option, const char *name) { return !strcmp(option->name, name); }

struct option *find_option(struct plan *plan, const char *name) {
    EACH_OPTION(option, plan)
        if (is(option, name)) return option;
    return NULL;
}

struct option *required_option(struct plan *plan, const char *name) {
    struct option *option = find_option(plan, name);
    errno = EINVAL;
    check(option ? 0 : -1, "missing option", name);
    return option;
}

void read_plan(struct plan *plan, char **words) {
    errno = EINVAL;
    while (*words && strcmp(*words, "--")) {
        check(words[1] && plan->count < MAX_OPTIONS ? 0 : -1, "reading option", *words);
        struct option *option = &plan->options[plan->count++];
        *option = (struct option){.name = words[0], .first = words[1], .fd = -1};
        words += 2;
        if (is(option, "--set") || is(option, "--bind") || is(option, "--hide")) {
            check(*words ? 0 : -1, "reading option", option->name);
            option->second = *words++;
        }
    }
    check(words[0] && words[1] ? 0 : -1, "reading the guest's command line", "");
    plan->guest = words + 1;
}

void write_text(const char *path, const char *text) {
    int fd = check(open(path, O_WRONLY | O_CLOEXEC), "opening", path);
    check(write(fd, text, strlen(text)), "writing", path);
    close(fd);
}

static void write_map(const char *proc_folder, const char *name, const char *text) {
    char path[64];
    snprintf(path, sizeof path, "%s/%s", proc_folder, name);
    write_text(path, text);
}

void map_ids(const char *proc_folder, unsigned inside, uid_t user, gid_t group) {
    char line[64];
    write_map(proc_folder, "setgroups", "deny");
    snprintf(line, sizeof line, "%u %u 1", inside, user);
    write_map(proc_folder, "uid_map", line);
    snprintf(line, sizeof line, "%u %u 1", inside, group);
    write_map(proc_folder, "gid_map", line);
}

// As root of a user namespace, the owner can read what a command made unreadable.
void gain_owners_rights(void) {
    uid_t user = geteuid();
    gid_t group = getegid();
    if (user == 0) return;
    check(unshare(CLONE_NEWUSER), "making a user namespace", "");
    map_ids("/proc/self", 0, user, group);
}
