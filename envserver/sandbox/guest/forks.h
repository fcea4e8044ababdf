// Function calls: commands that are forks of a warm interpreter, which is spared its start-up.
#pragma once

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "frames.h"

// Gives the warm parent a socket as its input, with the filter for its forks waiting in it.
bool connect_warm_parent(int *input);
bool has_warm_parent(void);
// The last fork is killed first, so two never meet. `reap` must not block.
pid_t fork_warm_parent(const int streams[3], void (*reap)(void));
bool is_fork(pid_t pid);
// Call it for each child that has been reaped.
void note_exit(pid_t pid, const struct rusage *usage);
// Of the latest fork. Its filter keeps it to one thread with no file of its own.
struct usage_report measure_fork(void);
