// The data that waits in sockets, as sock_diag(7) tells it.
#pragma once

#include "holdings.h"

// Call it before the seccomp filter is installed, which refuses this kind of socket.
void open_socket_diagnostics(void);
// Sets the bytes of each.
void measure_sockets(struct files sockets);
