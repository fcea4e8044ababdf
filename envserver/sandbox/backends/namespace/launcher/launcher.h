// The launcher starts one sandbox, stays beside it, and cleans up when its channel closes.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum { SANDBOX_ID = 1000, MAX_OPTIONS = 256 };

// `--name first [second]`. They are carried out in the order given.
struct option {
    const char *name, *first, *second;
    int fd; // `first`, opened while the launcher still had the right to
};

struct plan {
    struct option options[MAX_OPTIONS];
    size_t count;
    char **guest; // the command line, as seen inside
};

#define EACH_OPTION(option, plan) \
    for (struct option *option = (plan)->options; option < (plan)->options + (plan)->count; option++)

void read_plan(struct plan *plan, char **words);
bool is(const struct option *option, const char *name);
struct option *find_option(struct plan *plan, const char *name);
struct option *required_option(struct plan *plan, const char *name);

// Exits with a line that names the step when `result` is negative. The host shows that line.
long check(long result, const char *step, const char *detail);
void write_text(const char *path, const char *text);
void map_ids(const char *proc_folder, unsigned inside, uid_t user, gid_t group);
void gain_owners_rights(void);

void open_sources(struct plan *plan);
void enter_root(struct plan *plan);
void install_seccomp_filter(void);
int measure_folders(char **folders);
int copy_layer(char **arguments);
