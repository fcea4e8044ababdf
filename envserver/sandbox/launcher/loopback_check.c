// launcher loopback     exits with 0 if this host lets a supervisor serve sockets

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher.h"
#include "sockets.h"

enum { NOBODY = 65534 };

static _Noreturn void try_sockets(int result) {
    // This takes a listener, adding a descriptor, and reading and writing a caller's memory.
    struct sockaddr_in address = {0};
    int fd = check(socket(AF_INET, SOCK_STREAM, 0), "making a supervised socket", "");
    check(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}),
          "reaching a command's memory", "");
    _exit(address.sin_family == AF_INET && write(result, "", 1) == 1 ? 0 : 1);
}

int check_loopback(void) {
    int result[2];
    char unused;
    check(pipe(result), "making a pipe", "");
    signal(SIGCHLD, SIG_DFL);
    if (!check(fork(), "forking", "")) {
        // Root may read memory where a sandbox's user may not. A root with one id stays as it is.
        if (geteuid() == 0 && setresuid(NOBODY, NOBODY, NOBODY) == 0) prctl(PR_SET_DUMPABLE, 1);
        fork_under_supervisor(GROUPS(&SOCKET_CALLS), "/");
        try_sockets(result[1]);
    }
    close(result[1]);
    wait(NULL);
    return read(result[0], &unused, 1) == 1 ? 0 : 1;
}
