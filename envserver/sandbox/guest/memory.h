// The memory limit, where the kernel has no cgroup for it. Only what is measured of the sandbox's
// own processes counts: a guess from the host's totals would charge it for its neighbours.
#pragma once

#include "tree.h"

// Gives how much room is left. If that is negative, processes have been killed.
int64_t enforce_memory_limit(struct table table);
