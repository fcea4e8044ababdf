// The launcher starts one sandbox, stays beside it, and cleans up when its channel closes.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum { MAX_OPTIONS = 4096 };

// `--name first [second]`. They are carried out in the order given.
struct option {
    const char *name, *first, *second;
    int fd; // `first`, opened while the launcher still had the right to
};

extern struct plan {
    struct option options[MAX_OPTIONS];
    size_t count;
    char **command; // as seen inside
} plan;

#define EACH_OPTION(option) \
    for (struct option *option = plan.options; option < plan.options + plan.count; option++)

void read_plan(char **words);
bool is(const struct option *option, const char *name);
struct option *find_option(const char *name);
struct option *required_option(const char *name);
long number_of(const char *name, long otherwise);

// Exits with a line that names the step when `result` is negative. The host shows that line.
long check(long result, const char *step, const char *detail);
void write_text(const char *path, const char *text);
int open_path(const char *path);

// Each kind starts a child, and returns its pid.
pid_t start_in_namespaces(void);
pid_t start_beside_root(void);
pid_t start_as_owner(void);
pid_t start_under_landlock(void);
pid_t start_in_chroot(void);
pid_t start_plainly(void);

void join_cgroups(void);
_Noreturn void run_command(void);

// Like fork. The child comes back with all capabilities in its namespaces, and no id yet.
pid_t fork_with_mapped_ids(int namespaces);
void become_owner(void);
void become_sandbox_user(void);

// From the options in landlock.c, whose paths it opens. Returns false if there is no Landlock.
bool make_landlock_rulesets(void);
void enter_landlock(void);
// As descriptor 3, for a guest with `--landlock 3`.
void pass_commands_ruleset(void);

void mount_erofs_layers(void);
void open_sources(void);
void enter_root(void);
void mount_root_beside_host(void);

void refuse_what_landlock_misses(void);

int measure_folders(char **folders);
int copy_layer(char **arguments);
int relay(char **command);
int print_tsc_rate(void);
int check_loopback(void);
