// /dev/shm, and System V segments, message queues and semaphores, which outlive their makers.
#pragma once

#include <stdint.h>

struct ipc_usage {
    uint64_t segment_bytes, other_bytes;
};

// None does anything unless the guest was told that they are the sandbox's own.
struct ipc_usage measure_ipc(void);
uint64_t shm_folder_bytes(void);
// Leaves /dev/shm, which is too small to fill the memory.
void remove_ipc(void);
