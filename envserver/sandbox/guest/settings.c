#include "settings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "frames.h"
#include "tree.h"

struct settings settings = {.memory_events = -1, .landlock = -1, .filters = true};

void read_settings(char **words) {
    for (; words[0] && words[1]; words += 2) {
        const char *name = words[0], *value = words[1];
        if (!strcmp(name, "--memory")) {
            settings.memory_bytes = strtoull(value, NULL, 10);
        } else if (!strcmp(name, "--processes")) {
            settings.processes = strtoull(value, NULL, 10);
        } else if (!strcmp(name, "--own")) {
            settings.owns_ipc = !strcmp(value, "ipc");
        } else if (!strcmp(name, "--memory-events")) {
            settings.memory_events = open(value, O_RDONLY | O_CLOEXEC);
        } else if (!strcmp(name, "--landlock")) {
            settings.landlock = atoi(value);
            if (fcntl(settings.landlock, F_SETFD, FD_CLOEXEC) < 0) die(name);
        } else if (!strcmp(name, "--hosts-root")) {
            hosts_root = atoi(value);
            if (fcntl(hosts_root, F_SETFD, FD_CLOEXEC) < 0) die(name);
        } else if (!strcmp(name, "--filter")) {
            settings.filters = strcmp(value, "no");
        } else {
            errno = EINVAL;
            die(name);
        }
    }
}
