"""Runs in a sandbox. What a kernel's loopback does, the supervisor's must do as well."""

import asyncio
import errno
import http.server
import os
import select
import signal
import socket
import sys
import threading
import time
import urllib.request
from multiprocessing.connection import Client, Listener

LOCAL = "127.0.0.1"


def error_of(call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]


def unix():
    return socket.socket(socket.AF_UNIX)


def addresses():
    for family, host, dialled, seen in [
        (socket.AF_INET, "", LOCAL, LOCAL),
        (socket.AF_INET, "127.0.0.5", "127.0.0.5", "127.0.0.5"),
        (socket.AF_INET6, "::1", "::1", "::1"),
        (socket.AF_INET6, "::", LOCAL, f"::ffff:{LOCAL}"),
    ]:
        server = socket.create_server((host, 0), family=family, dualstack_ipv6=host == "::")
        port = server.getsockname()[1]
        clients = [socket.create_connection((dialled, port)) for _ in range(2)]
        for client in clients:
            accepted, peer = server.accept()
            assert peer == accepted.getpeername()
            assert peer[1] == client.getsockname()[1]
            assert accepted.getsockname()[:2] == (seen, port)
            assert client.getpeername()[:2] == (dialled, port)
            assert socket.socket(fileno=accepted.detach()).family == family
        assert clients[0].getsockname() != clients[1].getsockname()


def errors_and_options():
    server = socket.create_server((LOCAL, 0))
    address = server.getsockname()
    assert error_of(socket.socket().bind, ("", address[1])) == "EADDRINUSE"
    assert error_of(socket.socket().connect, ("127.0.0.2", address[1])) == "ECONNREFUSED"
    assert error_of(socket.socket().getpeername) == "ENOTCONN"
    assert error_of(server.bind, (LOCAL, 0)) == "EINVAL"
    socket.create_server(("::", address[1]), family=socket.AF_INET6)
    client = socket.create_connection(address)
    assert error_of(client.connect, address) == "EISCONN"
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 5)
    assert client.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
    socket.create_server((LOCAL, 0), reuse_port=True)


def closing():
    for _ in range(3):
        with socket.socket() as unused:
            unused.bind((LOCAL, 8001))
        with socket.create_server((LOCAL, 8001)):
            waiting = socket.create_connection((LOCAL, 8001))
        assert error_of(socket.create_connection, (LOCAL, 8001)) == "ECONNREFUSED"
    with socket.create_server((LOCAL, 8001)):
        waiting = socket.create_connection((LOCAL, 8001))
    assert error_of(waiting.recv, 1) == "ECONNRESET"


def many_sockets():
    server = socket.create_server((LOCAL, 0))
    first = socket.create_connection(server.getsockname())
    kept, peer = server.accept()
    for _ in range(3000):
        socket.socket().close()
    for _ in range(500):
        with socket.create_connection(server.getsockname()):
            server.accept()[0].close()
    assert kept.getpeername() == peer == first.getsockname()


def epoll_from_the_start():
    server, client, events = socket.socket(), socket.socket(), select.epoll()
    events.register(server, select.EPOLLIN)
    events.register(client, select.EPOLLIN)
    copy = server.dup()
    server.bind((LOCAL, 0))
    server.listen()
    client.setblocking(False)
    assert client.connect_ex(copy.getsockname()) in (0, errno.EINPROGRESS)
    assert events.poll() == [(server.fileno(), select.EPOLLIN)]
    accepted, _ = copy.accept()
    accepted.send(b"x")
    assert events.poll() == [(client.fileno(), select.EPOLLIN)]


def a_signal_ends_a_wait():
    def leave(*_):
        raise InterruptedError(errno.EINTR, "")

    server = socket.create_server((LOCAL, 0))
    signal.signal(signal.SIGALRM, leave)
    for _ in ("with one thread", "with two"):
        assert (
            error_of(lambda: (signal.setitimer(signal.ITIMER_REAL, 0.05), server.accept()))
            == "EINTR"
        )
        threading.Thread(target=time.sleep, args=[100], daemon=True).start()
    threading.Timer(0.05, server.shutdown, [socket.SHUT_RDWR]).start()
    assert error_of(server.accept) == "EINVAL"


def a_full_backlog():
    server, count = socket.create_server("full", family=socket.AF_UNIX), 0
    while True:
        with unix() as client:
            client.setblocking(False)
            if error := error_of(client.connect, "full"):
                break
            count += 1
    assert error == "EAGAIN"
    assert count > 100
    threading.Timer(0.1, server.accept).start()
    unix().connect("full")


def a_listener_is_passed_on():
    ours, theirs = socket.socketpair()
    with socket.create_server((LOCAL, 0)) as server:
        address = server.getsockname()
        socket.send_fds(ours, [b"x"], [server.fileno()])
    client = socket.create_connection(address)
    server = socket.socket(fileno=socket.recv_fds(theirs, 1, 1)[1][0])
    if os.fork() == 0:
        server.accept()[0].send(b"child")
        os._exit(0)
    server.close()
    assert client.recv(5) == b"child"


def named_sockets():
    os.mkdir("folder")
    os.symlink(os.path.abspath("folder"), "link")
    for name, dialled in [("folder/a", "link/a"), ("./b", os.path.abspath("b")), ("\0c", "\0c")]:
        server, client = socket.create_server(name, family=socket.AF_UNIX), unix()
        assert error_of(unix().bind, name) == "EADDRINUSE"
        client.connect(dialled)
        assert os.fsdecode(server.getsockname()) == os.fsdecode(client.getpeername()) == name
        socket.send_fds(client, [b"x"], [0])
        assert len(socket.recv_fds(server.accept()[0], 1, 1)[1]) == 1
        server.close()
        assert error_of(unix().connect, dialled) == "ECONNREFUSED"
    assert error_of(unix().connect, "absent") == "ENOENT"
    with Listener("d") as listener:
        Client(listener.address).send([1])
        assert listener.accept().recv() == [1]


def http_and_asyncio():
    server = http.server.ThreadingHTTPServer(("", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    assert urllib.request.urlopen(f"http://localhost:{server.server_port}").status == 200

    async def greet(_, writer):
        writer.write(b"%d" % writer.get_extra_info("peername")[1])
        writer.close()

    async def ask():
        reader, writer = await asyncio.open_connection("localhost", 8002)
        assert int(await reader.read()) == writer.get_extra_info("sockname")[1]
        writer.close()

    async def crowd():
        async with await asyncio.start_server(greet, None, 8002):
            await asyncio.gather(*(ask() for _ in range(90)))

    asyncio.run(crowd())


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print("passed")
