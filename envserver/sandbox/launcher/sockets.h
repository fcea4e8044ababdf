// A loopback for a sandbox that has no network namespace. Each of its sockets is a Unix socket
// that the supervisor made, and only the supervisor binds and connects one. It connects only to
// sockets in its own table, so no address leads out. Data then flows without it.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "supervisor.h"

struct address {
    struct in6_addr ip; // one of IPv4 is mapped into IPv6
    uint16_t port;
    uint8_t length; // of a Unix socket's path, which is abstract if it begins with a zero
    char path[sizeof((struct sockaddr_un *)0)->sun_path];
};

struct socket {
    struct socket *next;
    ino_t inode;
    int family, type; // as the command asked
    // The supervisor's descriptor of it, since containers refuse pidfd_getfd. It keeps the socket
    // open, so it is given up once that is connected or no command has it. Then it is -1.
    int copy;
    int file;     // O_PATH of the file that it is bound to, or -1
    int accepted; // a connection that could not yet be handed over, or -1
    bool listens, is_connected, only_ipv6, no_delay, was_missed;
    struct address own, peer;
    struct socket *backlog; // the server's ends of the connections that wait, oldest first
    pid_t holder;           // who had it last, and under which number
    int holders_fd;
};

// sockets.c
extern struct socket *sockets;
#define EACH_SOCKET(socket) for (struct socket *socket = sockets; socket; socket = socket->next)
bool has_room_for_socket(void);
struct socket *new_socket(int family, int type);
// Enters it in the table, as the call's result. Unless this returns ANSWERED, nothing is done.
long give_socket(const struct question *question, struct socket *socket, int fd, int flags);
// The call's first argument, or NULL if the supervisor did not make that.
struct socket *socket_of(const struct question *question);
void mark_connected(struct socket *socket);
bool still_has_its_name(struct socket *socket);
int forget_closed_sockets(void); // returns the time until it is due again in ms, or -1
void close_descriptor(int *fd);

// socket_addresses.c. Those with a result give 0 or a negated errno.
extern const struct in6_addr ANY_IPV4, LOOPBACK_IPV4;
long read_address(const struct question *question, int family, struct address *address);
// To the buffer at that argument, whose size the next one points to.
long write_sized(const struct question *question, int argument, const void *bytes, socklen_t size,
                 bool tells_whole_size);
long write_address(const struct question *question, int family, const struct address *address);

// socket_names.c
long bind_name(const struct question *question, struct socket *socket, struct address *address);
long find_listener(const struct question *question, const struct socket *client,
                   struct address *address, struct socket **listener);
uint16_t free_port(void);
int connect_to_file(int fd, int file); // returns as connect(2) does

// socket_waits.c
void limit_blocking(bool on); // while it is on, a call that blocks fails with EINTR
// For a call on `fd` that would block: it is handled again later, unless `fd` says not to wait.
long wait_for(const struct question *question, long (*handle)(const struct question *), int fd,
              int timeout_option);
void wake_waiting_calls(void);
int retry_waiting_calls(void); // as `forget_closed_sockets`

// socket_options.c
long tell_address(const struct question *question);
long get_option(const struct question *question);
long set_option(const struct question *question);
void ask_about_getting(int call);
void ask_about_setting(int call);
