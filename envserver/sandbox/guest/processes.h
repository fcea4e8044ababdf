// The processes below the guest, as /proc shows them.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "frames.h"

enum { BLOCK_BYTES = 512 };

// How many processes `enforce_memory_limit` has killed.
extern unsigned memory_kills;

// Call it once, before the rest.
void reserve_descriptors(void);
bool has_children(void);
uint64_t cpu_microseconds(const struct rusage *usage);
// Kills everything below `root` and waits for it to die. Returns the whole tree's CPU time.
uint64_t kill_descendants(pid_t root);
struct usage_report measure_usage(void);
// For hosts with no memory cgroup: kills the largest process if all together use too much.
void enforce_memory_limit(uint64_t limit_bytes);
