// The guest's part in the disk limit. The host measures the files, which takes time. The guest
// watches the whole file system, which is cheap, and says when to measure again.
#pragma once

#include "frames.h"

// Call it while the guest can still open its own files in /proc.
void open_own_counters(void);
// The host is about to measure, and the room that it then names counts from now.
void begin_measuring(struct payload *payload);
void watch_disk(uint32_t id, struct payload *payload);
bool is_disk_watch(uint32_t id);
void stop_watching_disk(void);
// Gives the microseconds until it should be called again, or -1.
int64_t check_disk(void);
