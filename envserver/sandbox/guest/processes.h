// What the processes below the guest use, and the limits on that.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "frames.h"

enum { BLOCK_BYTES = 512 };
// About how fast one core fills memory or the page cache.
enum { FASTEST_BYTES_A_US = 4000 };

// How often processes have been killed at each limit.
struct kills {
    unsigned memory, processes;
};

// Call it once before the rest, and again after each release.
void reserve_descriptors(void);
void release_descriptors(void);
int64_t now_us(void);
uint64_t cpu_microseconds(const struct rusage *usage);
// Where orphans cannot be kept below a command, as on older gVisor: gives them a mark to inherit.
void mark_tree(void);
// `kill_descendants` and `kill_all_children`, also when no descriptor is free.
uint64_t kill_tree(pid_t root);
void kill_everything(void (*reap)(void));
struct usage_report measure_usage(void);
// Those of the limits in `settings`, for which the kernel has no cgroup. Gives the microseconds
// until it should be called again, or -1.
int64_t enforce_limits(void);
struct kills count_kills(void);
