// Starting, ending and reaping commands.
#pragma once

#include "jobs.h"

void spawn_command(uint32_t id, struct payload *payload);
// Whether any process is left, other than a warm parent that waits.
bool may_be_busy(void);
void kill_command(struct job *job);
// Kills all that the command started, and sends the command itself a signal.
void signal_command(struct job *job, int number);
void reap_children(void);
