#pragma once

// Refuses risky system calls, and those aimed at the guest, to the guest and all that it starts.
void install_seccomp_filter(void);
// Keeps the caller and all that it starts from ignoring SIGCHLD. Returns as seccomp(2) does.
int count_children(void);
