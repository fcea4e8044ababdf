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
pid_t start_probe(void);

bool is_missing(const char *feature); // by `--without`

void join_cgroups(void);
_Noreturn void run_command(void);

// Like fork. The child comes back with all capabilities in its namespaces, and no id yet.
pid_t fork_with_mapped_ids(int namespaces);
// The same with a pid namespace too, in which `prepare` first runs with the launcher's own ids.
pid_t fork_and_map_ids_later(int namespaces, void (*prepare)(void));
unsigned host_id(const char *map); // the first of `--uid-map` or `--gid-map`
void become_owner(void);
void become_sandbox_user(void);
void keep_only_capabilities(unsigned mask);

// From the options in landlock.c, whose paths it opens. Returns false if there is no Landlock.
bool make_landlock_rulesets(void);
void enter_landlock(void);
// As descriptor 3, for a guest with `--landlock 3`.
void pass_commands_ruleset(void);

void mount_erofs_layers(void);
void open_sources(void);
void enter_root(void);
void mount_root_beside_host(void);
void mount_overlay(const char *stage);
// For a host with no mount namespaces.
void make_stage(void);
void mount_root_on_stage(void);
void remove_stage(void);

// These two return as mount(2) does.
int bind_onto(int source, const char *target);
int bind_read_only(int source, const char *target); // with every mount below it
void mount_memory(const char *path, const char *bytes);
void mount_terminals(const char *path);
void make_mounts_private(void);

void refuse_what_landlock_misses(void);
void refuse_shared_ipc(void);

int measure_folders(char **folders);
int copy_layer(char **arguments);
int relay(char **command);
int print_tsc_rate(void);
int check_loopback(void);
