// TCP connections between the host and the sandbox's loopback, in either direction.
#pragma once

#include "jobs.h"

void connect_port(uint32_t id, struct payload *payload);
void listen_on_port(uint32_t id, struct payload *payload);
void accept_connection(uint32_t id, struct payload *payload);
// For a CONNECTING or ACCEPTING job whose socket is ready.
void finish_connection(struct job *job);
