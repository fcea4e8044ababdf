"""What a task can ask of any backend: an image, root, and hosts to reach. Or it is refused."""

import pytest

from envserver.sandbox import SandboxError, SandboxSpec
from envserver.sandbox.images.image import Description, Image
from envserver.sandbox.images.importing import import_image
from tests.images.making import busybox_layer, entry, layer, write_layout
from tests.sandbox.support import output, python
from tests.web import serving_folder

FETCH = """
import socket, sys
for host in sys.argv[1:]:
    with socket.create_connection(("127.0.0.1", 3128)) as proxy:
        proxy.sendall(f"GET http://{host}/page HTTP/1.0\\r\\n\\r\\n".encode())
        answer = proxy.makefile().read()
    print(answer.split()[1], answer.endswith("the page"))
"""


async def test_what_a_backend_lacks_is_refused_with_a_way_to_get_it(backend, start):
    asking = {
        "images": SandboxSpec(Image("", Description(), ())),
        "disk images": SandboxSpec(Image("", Description(), (), disk="disk")),
        "root": SandboxSpec(root=True),
        "network": SandboxSpec(allowed_hosts=("example.invalid",)),
    }
    assert backend.lacks.keys() <= {*asking, "memory snapshots", "portable snapshots"}
    for capability in backend.lacks.keys() & asking:
        with pytest.raises(SandboxError, match=rf"{backend.name} .* not offer {capability}\. \w"):
            await start(spec=asking[capability])


async def test_an_image_with_no_python_and_no_bash_runs_commands(
    start, backend, needs, images, tmp_path, request
):
    needs("images")
    if "sanitized" in request.node.name:
        pytest.skip("that guest needs the host's libraries")
    lower = layer(entry("gone"), entry("d/old"), entry("app/given", content=b"given\n"))
    upper = layer(
        entry(".wh.gone"), entry("d/.wh..wh..opq"), entry("d/new"), entry("d/n", "device")
    )
    layout = write_layout(
        tmp_path, busybox_layer(), lower, upper, Env=["A=b c"], WorkingDir="/app", Entrypoint=["no"]
    )
    sandbox = await start(spec=SandboxSpec(import_image(images, str(layout), "busybox")))
    assert (sandbox.workdir, sandbox.shell) == ("/app", "sh")
    await sandbox.write_file("mine", "mine\n")
    commands = "id -u; echo $A; cat given mine; ls /d/[on]??; touch ~/a /tmp/a; ! ls /gone /usr/lib"
    user = sandbox.connection.handle.login.user if backend.name == "chroot" else 1000
    assert await output(sandbox, commands) == f"{user}\nb c\ngiven\nmine\n/d/new\n"


async def test_root_inside_can_give_files_away_and_become_others(start, needs):
    needs("root")
    sandbox = await start(spec=SandboxSpec(root=True))
    await output(sandbox, "touch /etc/a; chown 42:65534 /etc/a; chmod 600 /etc/a; echo x >/etc/a")
    assert await output(sandbox, "id -u; stat -c %u:%g /etc/a") == "0\n42:65534\n"
    become = "import os\nos.setgroups([7]); os.setuid(100); print(os.access('/etc/a', os.R_OK))"
    assert await output(sandbox, python(become)) == "False\n"


async def test_root_inside_is_still_confined(start, backend, needs):
    needs("root")
    if backend.name == "vm":
        pytest.skip("in a user's own system, the machine is the only boundary")
    sandbox = await start(spec=SandboxSpec(root=True))
    await sandbox.run("kill -9 $PPID; echo x >/proc/$PPID/fd/1")
    for command in (
        "head -c 1 /proc/$PPID/environ /proc/$PPID/mem",
        ": </proc/$PPID/mem",
        python("import os; os.chroot('/usr')"),
        python("import os; os.mknod('disk', 0o60600, os.makedev(254, 0)); open('disk')"),
    ):
        assert (await sandbox.run(command)).exit_code != 0, command


async def test_only_the_listed_host_is_reached(start, needs, tmp_path):
    needs("network")
    (tmp_path / "page").write_text("the page")
    with serving_folder(tmp_path) as (listed, _), serving_folder(tmp_path) as (other, requests):
        sandbox = await start(spec=SandboxSpec(allowed_hosts=(listed,)))
        assert await output(sandbox, python(FETCH, listed, other)) == "200 True\n403 False\n"
        assert (await sandbox.run(f": </dev/tcp/{listed.replace(':', '/')}")).exit_code != 0
        assert requests == []
