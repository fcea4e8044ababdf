// The files below a folder, within a budget. Those nearest the top come first.
#pragma once

#include "frames.h"

void list_files(uint32_t id, struct payload *payload);
