"""Commands' own sockets. The same checks pass on a kernel's loopback and on the supervisor's."""

import os
import secrets
import socket
from pathlib import Path

import pytest

from tests.programs import need_program
from tests.sandbox import loopback_checks
from tests.sandbox.support import WITH_OWN_KERNEL, host_lacks, output, python, read_until
from tests.sandbox.test_isolation import assert_outcomes, assert_refused

CHECKS = """
    addresses errors_and_options closing many_sockets epoll_from_the_start a_signal_ends_a_wait
    a_full_backlog a_listener_is_passed_on named_sockets http_and_asyncio
"""
WITH_UNIX_SOCKETS = ("a_full_backlog", "named_sockets")
SERVER = """
import os, socket, sys, threading
def greet(server):
    while True:
        server.accept()[0].sendall(sys.argv[1].encode())
for family, name in [(socket.AF_INET, ("", int(sys.argv[2]))),
                     (socket.AF_UNIX, "\\0" + sys.argv[3]), (socket.AF_UNIX, sys.argv[1])]:
    threading.Thread(target=greet, args=[socket.create_server(name, family=family)]).start()
print(os.path.abspath(sys.argv[1]), flush=True)
"""
NODE = """
const server = require("http").createServer((q, a) => a.end(q.socket.remoteAddress));
server.listen(0, "127.0.0.1", async () => {
  console.log(await (await fetch(`http://127.0.0.1:${server.address().port}`)).text());
  process.exit();
});
"""
GO = """
package main
import ("fmt"; "io"; "net")
func main() {
    server, _ := net.Listen("tcp", ":0")
    go func() {
        c, _ := server.Accept()
        fmt.Fprintln(c, c.RemoteAddr().(*net.TCPAddr).IP)
        c.Close()
    }()
    c, _ := net.Dial("tcp4", fmt.Sprint("localhost:", server.Addr().(*net.TCPAddr).Port))
    said, _ := io.ReadAll(c)
    fmt.Print(string(said))
}
"""
JAVA = """
import java.net.*;
import java.net.http.*;
class Main { public static void main(String[] unused) throws Exception {
    var client = HttpClient.newHttpClient();
    var server = com.sun.net.httpserver.HttpServer.create(new InetSocketAddress(0), 0);
    server.createContext("/", call -> {
        call.sendResponseHeaders(200, 0);
        var peer = call.getRemoteAddress().getAddress().getHostAddress();
        call.getResponseBody().write(peer.getBytes());
        call.close();
    });
    server.start();
    var address = URI.create("http://localhost:" + server.getAddress().getPort());
    var request = HttpRequest.newBuilder(address).build();
    System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
    System.exit(0);
} }
"""
CURL = """
python -m http.server 8000 2>log >/dev/null &
curl -sf --retry 50 --retry-delay 1 --retry-connrefused -o page http://localhost:8000
cut -d' ' -f1 log | sed s/::ffff://  # it listens on whichever family the C library lists first
"""


@pytest.fixture(autouse=True)
def _with_loopback(needs, backend):
    needs("network")
    if backend.name in ("docker", *WITH_OWN_KERNEL):
        pytest.skip("`namespace` stands for the backends whose loopback is a kernel's")


async def test_sockets_behave_as_on_linux(sandbox, backend):
    await sandbox.write_file("checks.py", Path(loopback_checks.__file__).read_text())
    for check in CHECKS.split():
        if check in WITH_UNIX_SOCKETS and host_lacks(backend, "abstract socket namespaces"):
            continue
        assert await output(sandbox, ["python", "-IS", "checks.py", check]) == "passed\n"


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("command", "source"),
    [
        ("bash main.sh", CURL),
        ("node main.js", NODE),
        ("go run main.go", GO),
        ("java main.java", JAVA),
    ],
    ids=["curl", "node", "go", "java"],
)
async def test_other_languages_serve_and_connect(start, command, source):
    need_program(command.split()[0])
    sandbox = await start(memory_mb=2048)
    await sandbox.write_file(command.split()[-1], source)
    assert await output(sandbox, command, timeout_s=300) == "127.0.0.1\n"


async def test_each_sandbox_and_the_host_have_their_own_listeners(start, backend):
    if host_lacks(backend, "abstract socket namespaces"):
        pytest.skip(backend.missing_features["abstract socket namespaces"].loss)
    name = secrets.token_hex(8)
    with socket.socket() as reserved, socket.socket(socket.AF_UNIX) as abstract:
        reserved.bind(("127.0.0.1", 0))
        address = reserved.getsockname()
        sandboxes, paths = {"first": await start(), "second": await start()}, {}
        for word, sandbox in sandboxes.items():
            server = await sandbox.spawn(python(SERVER, word, address[1], name))
            paths[word] = (await read_until(server, b"\n")).decode().strip()
        for word, sandbox in sandboxes.items():
            dial = f"s = socket.socket({{}}); s.connect({{!r}}); assert s.recv(9) == b'{word}'"
            own = [(2, address), (1, f"\0{name}"), (1, paths[word])]
            await assert_outcomes(sandbox, {dial.format(*each): "allowed" for each in own})
        others = f"socket.socket(socket.AF_UNIX).connect({paths['first']!r})"
        await assert_refused(sandboxes["second"], others)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)
        with pytest.raises(ConnectionRefusedError):
            abstract.connect(f"\0{name}")


async def test_no_other_call_leads_to_a_socket_of_the_host(sandbox):
    name = f"\0{secrets.token_hex(8)}"
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        udp.bind(("127.0.0.1", 0))
        datagrams.bind(name)
        await assert_refused(
            sandbox,
            f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, {tcp.getsockname()})",
            f"socket.socket(socket.AF_INET6).connect(('::ffff:127.0.0.1', {tcp.getsockname()[1]}))",
            f"socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', {name!r})",
            f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {name!r})",
            f"socket.socketpair()[0].sendto(b'x', {name!r})",
        )
        await sandbox.run(
            python(f"import socket; socket.socket(type=2).sendto(b'x', {udp.getsockname()})")
        )
        with pytest.raises(BlockingIOError):
            udp.recv(1, socket.MSG_DONTWAIT)


async def test_a_command_that_hoards_sockets_gets_an_error_and_the_sandbox_goes_on(sandbox):
    hoard = """
import os, resource, socket
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
spare, held = [os.dup(0) for _ in range(9)], []
try:
    while True:
        held.append(socket.socket())
except OSError as error:
    list(map(os.close, spare))
    os.chmod(".", 0o700)
    print(error.strerror)
"""
    assert await output(sandbox, python(hoard)) == f"{os.strerror(24)}\n"
    await sandbox.listen(8000)
    await output(sandbox, "exec 3<>/dev/tcp/127.0.0.1/8000")
