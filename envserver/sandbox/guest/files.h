// Reading, writing and listing files for the host.
#pragma once

#include "frames.h"

void read_file(uint32_t id, struct payload *payload);
void write_file(uint32_t id, struct payload *payload);
