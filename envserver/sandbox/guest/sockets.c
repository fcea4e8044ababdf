#include "sockets.h"

#include <netinet/in.h>
#include <stddef.h>
#include <sys/socket.h>

// From <linux/netlink.h>, <linux/unix_diag.h> and <linux/inet_diag.h>, which a musl toolchain may
// lack. Requests and replies are handled as 32-bit words.
enum { NETLINK_SOCK_DIAG = 4, BY_FAMILY = 20, REQUEST_DUMP = 0x301, HEADER_WORDS = 4 };
enum { UNIX_REQUEST_WORDS = 6, UNIX_REPLY_WORDS = 4, UNIX_INODE_AT = 1 };
enum { INET_REQUEST_WORDS = 14, INET_REPLY_WORDS = 18, INET_INODE_AT = 17 };
enum { UNIX_PEER = 2, UNIX_PENDING = 3, UNIX_QUEUES = 4, UNIX_MEMORY = 5, INET_MEMORY = 7 };
enum { SHOW_PEER_PENDING_QUEUES_AND_MEMORY = 0x3c, LISTENING = 10, TIME_WAIT = 6 };
enum { RECEIVED = 0, SENT = 2, QUEUED = 5 };
// The usual send buffer, for data that the kernel shows no size of.
enum { SOCKET_BUFFER_BYTES = 208 * 1024 };

static int diagnostics = -1;

void open_socket_diagnostics(void) {
    diagnostics = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
}

static size_t words_in(uint32_t bytes) { return (bytes + 3) / 4; }

static const uint32_t *find_attribute(const uint32_t *at, const uint32_t *end, uint32_t type) {
    for (; at < end && (*at & 0xffff); at += words_in(*at & 0xffff))
        if (*at >> 16 == type) return at;
    return NULL;
}

// Data counts against its sender. Once that is closed, only the receiver shows it.
static uint64_t unix_bytes(const uint32_t *reply, const uint32_t *end) {
    const uint32_t *first = reply + UNIX_REPLY_WORDS;
    const uint32_t *memory = find_attribute(first, end, UNIX_MEMORY);
    const uint32_t *peer = find_attribute(first, end, UNIX_PEER);
    const uint32_t *queues = find_attribute(first, end, UNIX_QUEUES);
    const uint32_t *pending = find_attribute(first, end, UNIX_PENDING);
    uint8_t type = reply[0] >> 8, state = reply[0] >> 16;
    uint64_t bytes = memory ? memory[1 + SENT] : 0;
    for (size_t i = 1; pending && i < words_in(*pending & 0xffff); i++)
        bytes += pending[i] ? 0 : SOCKET_BUFFER_BYTES;
    if (state == LISTENING || (peer && peer[1]) || !queues || !queues[1]) return bytes;
    // Of datagrams, only the first is shown.
    return bytes + queues[1] + (type == SOCK_DGRAM ? SOCKET_BUFFER_BYTES : 0);
}

static uint64_t inet_bytes(const uint32_t *reply, const uint32_t *end) {
    const uint32_t *memory = find_attribute(reply + INET_REPLY_WORDS, end, INET_MEMORY);
    return memory ? (uint64_t)memory[1 + RECEIVED] + memory[1 + QUEUED] : 0;
}

// Gives how many of them it found.
static size_t measure_family(struct files sockets, uint32_t family, uint32_t protocol) {
    static uint32_t replies[8192];
    bool is_unix = family == AF_UNIX;
    uint32_t request[HEADER_WORDS + INET_REQUEST_WORDS] = {
        4 * (HEADER_WORDS + (is_unix ? UNIX_REQUEST_WORDS : INET_REQUEST_WORDS)),
        BY_FAMILY | REQUEST_DUMP << 16,
        [HEADER_WORDS] = is_unix ? family : family | protocol << 8 | 1 << (INET_MEMORY - 1) << 16,
        ~(1u << TIME_WAIT),
        0,
        is_unix ? SHOW_PEER_PENDING_QUEUES_AND_MEMORY : 0,
    };
    if (send(diagnostics, request, request[0], 0) < 0) return 0;
    size_t found = 0;
    // Each read makes the kernel queue the next part, so none has to wait.
    for (ssize_t size; (size = recv(diagnostics, replies, sizeof replies, 0)) > 0;) {
        const uint32_t *last = replies + size / 4;
        for (const uint32_t *at = replies, *end; at < last && *at; at = end) {
            end = at + words_in(*at);
            if (end > last || (at[1] & 0xffff) != BY_FAMILY) break;
            const uint32_t *reply = at + HEADER_WORDS;
            struct file *own = find_file(sockets, reply[is_unix ? UNIX_INODE_AT : INET_INODE_AT]);
            if (own) own->bytes = is_unix ? unix_bytes(reply, end) : inet_bytes(reply, end);
            found += own != NULL;
        }
    }
    return found;
}

void measure_sockets(struct files sockets) {
    if (!sockets.count) return;
    size_t found = measure_family(sockets, AF_UNIX, 0);
    // These take longer, since the kernel walks a table of all the host's connections.
    const uint32_t families[] = {AF_INET, AF_INET6};
    for (int i = 0; i < 2 && found < sockets.count; i++) {
        found += measure_family(sockets, families[i], IPPROTO_TCP);
        found += measure_family(sockets, families[i], IPPROTO_UDP);
    }
}
