// Addresses, as they lie in a caller's memory.

#include <errno.h>
#include <string.h>

#include "sockets.h"

enum { PATH_AT = offsetof(struct sockaddr_un, sun_path), IPV4_AT = 12, SHORTEST_IPV6 = 24 };

const struct in6_addr ANY_IPV4 = {.s6_addr = {[10] = 255, 255}};
const struct in6_addr LOOPBACK_IPV4 = {.s6_addr = {[10] = 255, 255, 127, 0, 0, 1}};

union any_address {
    sa_family_t family;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
    struct sockaddr_un local;
    struct sockaddr_storage room;
};

long read_address(const struct question *question, int family, struct address *address) {
    union any_address given = {.room = {0}};
    socklen_t size = question->arguments[2];
    socklen_t shortest = family == AF_INET ? sizeof given.ipv4 : family == AF_INET6 ? SHORTEST_IPV6 : PATH_AT;
    if (size < shortest || size > (family == AF_UNIX ? sizeof given.local : sizeof given)) return -EINVAL;
    if (read_memory(question, question->arguments[1], &given, size) != (ssize_t)size) return -EFAULT;
    if (given.family != family) return family == AF_UNIX ? -EINVAL : -EAFNOSUPPORT;

    *address = (struct address){0};
    if (family == AF_UNIX) {
        const char *path = given.local.sun_path;
        address->length = *path ? strnlen(path, size - PATH_AT) : size - PATH_AT;
        memcpy(address->path, path, address->length);
    } else if (family == AF_INET) {
        address->ip = ANY_IPV4;
        memcpy(address->ip.s6_addr + IPV4_AT, &given.ipv4.sin_addr, sizeof given.ipv4.sin_addr);
        address->port = ntohs(given.ipv4.sin_port);
    } else {
        address->ip = given.ipv6.sin6_addr;
        address->port = ntohs(given.ipv6.sin6_port);
    }
    return 0;
}

static socklen_t encode(int family, const struct address *address, union any_address *told) {
    *told = (union any_address){.room = {.ss_family = family}};
    if (family == AF_UNIX) {
        memcpy(told->local.sun_path, address->path, address->length);
        return PATH_AT + address->length + (*address->path != '\0');
    }
    if (family == AF_INET) {
        memcpy(&told->ipv4.sin_addr, address->ip.s6_addr + IPV4_AT, sizeof told->ipv4.sin_addr);
        told->ipv4.sin_port = htons(address->port);
        return sizeof told->ipv4;
    }
    told->ipv6.sin6_addr = address->ip;
    told->ipv6.sin6_port = htons(address->port);
    return sizeof told->ipv6;
}

long write_sized(const struct question *question, int argument, const void *bytes, socklen_t size,
                 bool tells_whole_size) {
    const uint64_t *arguments = question->arguments + argument;
    int room;
    if (read_memory(question, arguments[1], &room, sizeof room) != sizeof room) return -EFAULT;
    if (room < 0) return -EINVAL;
    socklen_t fitting = size < (socklen_t)room ? size : (socklen_t)room;
    socklen_t told = tells_whole_size ? size : fitting;
    if (write_memory(question, arguments[0], bytes, fitting) != (ssize_t)fitting) return -EFAULT;
    if (told == (socklen_t)room) return 0;
    return write_memory(question, arguments[1], &told, sizeof told) == sizeof told ? 0 : -EFAULT;
}

long write_address(const struct question *question, int family, const struct address *address) {
    union any_address told;
    socklen_t size = encode(family, address, &told);
    return write_sized(question, 1, &told, size, true);
}
