// Which socket an address leads to. A port or an abstract name exists only in the table. Its
// socket is bound to a file that is deleted at once, so only the supervisor has a way to it.

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../guest/tree.h"
#include "launcher.h"
#include "sockets.h"

enum { FIRST_EPHEMERAL = 32768, EPHEMERAL_PORTS = 28232 }; // as Linux has them
enum { OPENAT2 = 437, NO_MAGIC_LINKS = 2, IN_ROOT = 16 };

static bool is_any(const struct in6_addr *ip) {
    return IN6_IS_ADDR_UNSPECIFIED(ip) || IN6_ARE_ADDR_EQUAL(ip, &ANY_IPV4);
}

static bool is_local(const struct in6_addr *ip) {
    return is_any(ip) || IN6_IS_ADDR_LOOPBACK(ip) || (IN6_IS_ADDR_V4MAPPED(ip) && ip->s6_addr[12] == 127);
}

static bool covers(const struct in6_addr *bound, bool only_ipv6, const struct in6_addr *ip) {
    if (IN6_IS_ADDR_UNSPECIFIED(bound)) return !only_ipv6 || !IN6_IS_ADDR_V4MAPPED(ip);
    return is_any(bound) ? IN6_IS_ADDR_V4MAPPED(ip) : IN6_ARE_ADDR_EQUAL(bound, ip);
}

// The socket that answers at this port or abstract name, or that `binding` would clash with.
static struct socket *bound_to(const struct address *address, const struct socket *binding) {
    EACH_SOCKET(socket) {
        const struct address *own = &socket->own;
        if (socket->file < 0 || own->port != address->port || own->length != address->length) continue;
        bool matches = own->length ? !memcmp(own->path, address->path, own->length)
                                   : covers(&own->ip, socket->only_ipv6, &address->ip) ||
                                         (binding && covers(&address->ip, binding->only_ipv6, &own->ip));
        if (matches && still_has_its_name(socket)) return socket;
    }
    return NULL;
}

uint16_t free_port(void) {
    static unsigned turn;
    for (int tries = 0; tries < EPHEMERAL_PORTS; tries++) {
        struct address any = {.port = FIRST_EPHEMERAL + turn++ % EPHEMERAL_PORTS};
        if (!bound_to(&any, &(struct socket){0})) return any.port;
    }
    return 0;
}

int connect_to_file(int fd, int file) {
    struct sockaddr_un link = {.sun_family = AF_UNIX};
    snprintf(link.sun_path, sizeof link.sun_path, "/proc/self/fd/%d", file);
    return connect(fd, (struct sockaddr *)&link, sizeof link);
}

// As the caller would find it, in its own root.
static int open_as(pid_t pid, const char *path, int flags) {
    char link[32], root[PATH_MAX] = "", cwd[PATH_MAX] = "", whole[2 * PATH_MAX];
    snprintf(link, sizeof link, "/proc/%d/cwd", pid);
    if (*path != '/' && readlink(link, cwd, sizeof cwd - 1) < 0) return -1;
    snprintf(link, sizeof link, "/proc/%d/root", pid);
    if (readlink(link, root, sizeof root - 1) < 0) return -1;
    size_t above = strncmp(cwd, root, strlen(root)) ? 0 : strlen(root);
    snprintf(whole, sizeof whole, "%s/%s", cwd + above, path);

    int top = open(link, O_PATH | O_CLOEXEC), fd;
    if (top < 0) return -1;
    const uint64_t how[] = {O_PATH | O_CLOEXEC | flags, 0, IN_ROOT | NO_MAGIC_LINKS};
    int tries = 8; // a rename anywhere on the host can disturb a `..`
    while ((fd = syscall(OPENAT2, top, whole, how, sizeof how)) < 0 && errno == EAGAIN && --tries) continue;
    close(top);
    return fd;
}

static long bind_in(int folder, const char *name, mode_t mask, struct socket *socket) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, name, strnlen(name, sizeof address.sun_path));
    if (fchdir(folder) < 0) return -errno;
    mask = umask(mask);
    int result = bind(socket->copy, (struct sockaddr *)&address, sizeof address);
    umask(mask);
    if (result < 0) return -errno;

    // By now a command may have put something else there.
    struct stat status;
    socket->file = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fstat(socket->file, &status) == 0 && S_ISSOCK(status.st_mode)) return 0;
    close_descriptor(&socket->file);
    return -ENOBUFS;
}

static mode_t umask_of(pid_t pid) {
    char text[256];
    const char *field = read_proc_file(pid, "status", text, sizeof text) ? strstr(text, "\nUmask:") : NULL;
    return field ? strtol(field + strlen("\nUmask:"), NULL, 8) : 077;
}

static long bind_path(const struct question *question, struct socket *socket,
                      const struct address *address) {
    char path[sizeof address->path + 1] = "";
    memcpy(path, address->path, address->length);
    char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    if (!*name) return -EADDRINUSE; // to bind(2), it would be an abstract name
    if (slash) *slash = '\0';
    int folder = open_as(question->pid, !slash ? "." : *path ? path : "/", O_DIRECTORY);
    if (folder < 0) return -errno;
    long result = is_below_folder(folder) ? bind_in(folder, name, umask_of(question->pid), socket) : -EACCES;
    close(folder);
    return result;
}

static long bind_unseen(struct socket *socket) {
    char name[32];
    uint64_t random = 0; // so that no command can take the name first
    if (getrandom(&random, sizeof random, 0) < 0) return -errno;
    snprintf(name, sizeof name, ".socket-%" PRIx64, random);
    const struct option *own = find_option("--sockets"); // a chroot's top is closed to us
    int folder = own ? dup(own->fd) : open(supervised.folder, O_PATH | O_CLOEXEC);
    if (folder < 0) return -errno;
    long result = bind_in(folder, name, 077, socket);
    unlinkat(folder, name, 0);
    close(folder);
    return result;
}

long bind_name(const struct question *question, struct socket *socket, struct address *address) {
    if (socket->family != AF_UNIX) {
        if (!is_local(&address->ip)) return -EADDRNOTAVAIL;
        if (!address->port && !(address->port = free_port())) return -EADDRINUSE;
    } else if (!address->length) { // Linux then chooses an abstract name of five digits
        static unsigned turn;
        address->length = 1 + sprintf(address->path + 1, "%05x", turn++ & 0xfffff);
    }
    long result = *address->path             ? bind_path(question, socket, address)
                  : bound_to(address, socket) ? -EADDRINUSE
                                              : bind_unseen(socket);
    if (result == 0) socket->own = *address;
    return result;
}

static long find_by_path(const struct question *question, const struct address *address,
                         struct socket **listener) {
    char path[sizeof address->path + 1] = "";
    memcpy(path, address->path, address->length);
    struct stat wanted, status;
    int fd = open_as(question->pid, path, 0);
    if (fd < 0) return -errno;
    int result = fstat(fd, &wanted);
    close(fd);
    EACH_SOCKET(socket)
        if (result == 0 && *socket->own.path && fstat(socket->file, &status) == 0 &&
            status.st_ino == wanted.st_ino && status.st_dev == wanted.st_dev &&
            still_has_its_name(socket))
            *listener = socket;
    return 0;
}

long find_listener(const struct question *question, const struct socket *client,
                   struct address *address, struct socket **listener) {
    *listener = NULL;
    if (client->family != AF_UNIX) {
        if (!is_local(&address->ip)) return -ENETUNREACH;
        if (is_any(&address->ip))
            address->ip = IN6_IS_ADDR_V4MAPPED(&address->ip) ? LOOPBACK_IPV4 : in6addr_loopback;
    }
    if (*address->path) {
        long result = find_by_path(question, address, listener);
        if (result < 0) return result;
    } else {
        *listener = bound_to(address, NULL);
    }
    return *listener && (*listener)->listens ? 0 : -ECONNREFUSED;
}
