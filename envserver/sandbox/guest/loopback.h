// The supervisor cannot read the guest's memory, so the guest names a port in the protocol of
// socket(2), with one of these. A kernel knows no such protocol.
#pragma once

enum { CONNECTED_TO_PORT = 1 << 16, LISTENING_ON_PORT = 1 << 17 };
