"""Each example of a Space's card runs unchanged. Only variables lead it to the stand-in Hub."""

import contextlib
import os
import re
import socket
import socketserver
import ssl
import subprocess
import sys
import sysconfig
import threading
import venv
from pathlib import Path
from select import select

import pytest

from tests.acceptance.test_versions import UV_VARIABLES
from tests.command_line import variables
from tests.hub.stand_in_hub import TOKEN
from tests.programs import need_program
from tests.scaffolds import edit
from tests.wheels import write_wheel

pytestmark = [pytest.mark.exhaustive, pytest.mark.timeout(1200)]

HOST = "me-my-env.hf.space"
# In a folder with the name of the card's model, which transformers prefers to the Hub's.
WRITE_MODEL = """
import sys
from transformers import Qwen3Config, Qwen3ForCausalLM
from tests.training.tiny_model import tokenizer_for
tokenizer = tokenizer_for([])
sizes = dict(hidden_size=8, intermediate_size=8, num_hidden_layers=1, head_dim=8)
heads = dict(num_attention_heads=1, num_key_value_heads=1)
model = Qwen3ForCausalLM(Qwen3Config(vocab_size=len(tokenizer), **sizes, **heads))
model.save_pretrained(sys.argv[1])
tokenizer.save_pretrained(sys.argv[1])
"""
LISTENING = """
import psutil
from openenv.core import GenericEnvClient
start = GenericEnvClient.from_env("me/my-env", use_docker=False, context_timeout_s=900)
with start.sync() as env:
    env.reset(task_id="oldest")
    print(env.step({"tool_name": "submit", "arguments": {"answer": "Grace"}}).reward)
    sockets = [s for p in psutil.Process().children(recursive=True) for s in p.net_connections()]
    print(*{each.laddr.ip for each in sockets if each.status == "LISTEN"})
"""


def borrowing_environment(folder):
    """It has our packages, so that pip need not fetch PyTorch. Gives the folder of its own."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    borrowed = sysconfig.get_path("purelib")
    (packages / "borrowed.pth").write_text(f"import site; site.addsitedir({borrowed!r})")
    (folder / "bin/pip").write_text('#!/bin/sh\nexec python -m pip "$@"')
    (folder / "bin/pip").chmod(0o755)
    return packages


@contextlib.contextmanager
def proxy_to(url, folder):
    """Whatever is asked for, it answers as HOST, from `url`. Gives the variables for a client."""
    certificate = folder / "certificate.pem"
    making = [need_program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    making += ["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}"]
    subprocess.run([*making, "-keyout", folder / "key", "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, folder / "key")

    def tunnel(client, *_):
        client.recv(1 << 16)
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with (
            contextlib.suppress(OSError),
            tls.wrap_socket(client, server_side=True) as near,
            socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as far,
        ):
            while data := (source := select([near, far], [], [])[0][0]).recv(1 << 16):
                (far if source is near else near).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), tunnel) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        try:
            address = f"http://127.0.0.1:{proxy.server_address[1]}"
            yield {"https_proxy": address, "SSL_CERT_FILE": str(certificate)}
        finally:
            proxy.shutdown()


@pytest.mark.parametrize("access", [[], ["--public"]])
def test_the_examples_run_as_written(envserver, hub, folder, tmp_path, access):
    # `from_env` must install the server's own package too.
    wheel = write_wheel(tmp_path / "elsewhere", "oldest", "NAME = 'Grace'")
    edit(folder / "openenv.yaml", "server_packages: []", f"server_packages: [{wheel}]")
    edit(folder / "environment.py", '"Grace"', '__import__("oldest").NAME')
    settings = ["-n1", f"--variable=PYTHONPATH={wheel}", *access]
    pushed = envserver("push", folder, "me/my-env", *settings, PYTHONPATH=str(wheel))
    assert pushed.returncode == 0, pushed.stderr
    card = hub.repositories["me/my-env"].files["README.md"].decode()
    examples = re.findall(r"^```(\w+)\n(.*?)^```", card, re.M | re.S)
    assert [language for language, _ in examples] == ["sh", "python", "python", "sh", "python"]
    install, connect, run_here, install_trl, train = (code for _, code in examples)

    (home := tmp_path / "user").mkdir()
    (home / "git").write_text(
        f'[url "{hub.url}/"]\ninsteadOf = https://huggingface.co/\n'
        f'[credential]\nhelper = "!f() {{ echo username=me; echo password={TOKEN}; }}; f"\n'
    )
    usual = variables(home / "data", **hub.variables(), **UV_VARIABLES) | {
        "GIT_CONFIG_GLOBAL": str(home / "git"),
        "PATH": f"{home}/venv/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
    }

    def run(program, code, **more):
        return subprocess.check_output([program, "-c", code], cwd=home, env=usual | more, text=True)

    installed = borrowing_environment(home / "venv")
    for command in (install, install_trl):
        run("sh", command)
    assert (installed / "envserver_client").exists()
    assert not (installed / "server").exists()

    with proxy_to(hub.spaces["me/my-env"].url, home) as through_proxy:
        *prompt, reward = run("python", connect, **through_proxy).splitlines()
    assert reward == "0.0"
    assert run("python", run_here).endswith(f"{prompt[-1]}\n")
    assert run("python", LISTENING).splitlines()[-2:] == ["1.0", "127.0.0.1"]

    model = re.search('model="(.*)"', train)[1]
    subprocess.run([sys.executable, "-c", WRITE_MODEL, home / model], check=True)
    before = len(list(tmp_path.glob("hub/*.data/journal/*/*")))
    assert "train_loss" in run("python", train, OMP_NUM_THREADS="1")
    assert len(list(tmp_path.glob("hub/*.data/journal/*/*"))) >= before + 8
