"""Runs in a sandbox: `hoard.py WAY MEGABYTES` takes so much in that way, and then sleeps.

It prints the megabytes that it has so far.
"""

import contextlib
import ctypes
import mmap
import os
import resource
import socket
import sys
import threading
import time

MIB = 1 << 20
PIECE = 2 * MIB
BLOCK = b"x" * PIECE
libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.c_void_p
kept = []


def memfd():
    fd = libc.memfd_create(b"hoard", 0)  # conda's Python has no os.memfd_create
    os.write(fd, BLOCK)
    return fd


def named_file():
    with open(f"{os.getpid()}-{len(kept)}", "wb") as file:
        file.write(BLOCK)


def page_tables():
    region = mmap.mmap(-1, 512 * PIECE, mmap.MAP_PRIVATE, mmap.PROT_READ)
    region.madvise(mmap.MADV_NOHUGEPAGE)
    return region, region[::PIECE]


def made(ipc_id):
    if ipc_id < 0:
        os.write(2, b"refused")
        os._exit(1)
    return ipc_id


def segment():
    address = libc.shmat(made(libc.shmget(0, PIECE, 0o600)), None, 0)
    ctypes.memset(address, 1, PIECE)
    libc.shmdt(ctypes.c_void_p(address))


def messages():
    for _ in range(PIECE // 16384):
        queue = made(libc.msgget(0, 0o600))
        libc.msgsnd(queue, BLOCK, 8192, 0)
        libc.msgsnd(queue, BLOCK, 8192, 0)


def semaphores():
    made(libc.semget(0, 32000, 0o600))


def pipes():
    taken = 0
    while taken < PIECE:
        _, writing = os.pipe2(os.O_NONBLOCK)
        taken += os.write(writing, BLOCK)
        os.close(writing)


def fill_sockets(connect, *, close_sender=False):
    taken = 0
    while taken < PIECE:
        sender, receiver = connect()
        sender.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while taken < PIECE:
                taken += sender.send(BLOCK[:65536])
        kept.append((receiver, sender.close() if close_sender else sender))


def connection():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return socket.create_connection(server.getsockname()), server.accept()[0]


WAYS = {
    "heap": lambda: b"y" * PIECE,
    "memfd": memfd,
    "page tables": page_tables,
    "segments": segment,
    "messages": messages,
    "semaphores": semaphores,
    "pipes": pipes,
    "sockets": lambda: fill_sockets(socket.socketpair),
    "sockets with no sender": lambda: fill_sockets(socket.socketpair, close_sender=True),
    "connections": lambda: fill_sockets(connection),
    "files": named_file,
}


def hoard(way, megabytes):
    for taken in range(2, megabytes + 1, 2):
        kept.append(WAYS[way]())
        os.write(1, b"%d\n" % taken)
    time.sleep(100)


def main():
    way, _, manner = sys.argv[1].partition(", ")
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    threading.Thread(target=hoard, args=(way, int(sys.argv[2]))).start()
    if manner == "with no main thread":
        libc.pthread_exit(None)


if __name__ == "__main__":
    main()
