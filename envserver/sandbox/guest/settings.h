// The guest's command line. Each option stands in for something that its backend cannot do.
//
//   --memory BYTES, --processes N    limits to enforce by polling
//   --own ipc                        /dev/shm and System V IPC are the sandbox's own, so they count
//   --memory-events FILE             where a cgroup that the host cannot see counts `oom_kill`
//   --landlock FD                    a ruleset for commands, tighter than the guest's own
//   --hosts-root FD                  where /proc and /dev/pts are, for a guest in a chroot
//   --filter no                      for the root of a virtual machine, which may do anything
#pragma once

#include <stdbool.h>
#include <stdint.h>

extern struct settings {
    uint64_t memory_bytes, processes;
    int memory_events, landlock;
    bool filters, owns_ipc;
} settings;

void read_settings(char **words);
