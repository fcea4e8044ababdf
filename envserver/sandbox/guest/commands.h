// Starting, ending and reaping commands.
#pragma once

#include "jobs.h"

void spawn_command(uint32_t id, struct payload *payload);
void kill_command(struct job *job);
void reap_children(void);
