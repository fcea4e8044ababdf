import contextlib
import os
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from tests.leftovers import wait_for
from tests.programs import missing, need_program

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# From before any test has taken this process off the Hub.
VARIABLES = dict(os.environ)


@pytest.fixture(scope="session")
def model_folder():
    need_program("llama-server", "llama.cpp")
    files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    code = "from huggingface_hub import snapshot_download\n"
    code += f"print(snapshot_download({MODEL!r}, allow_patterns={files}))"
    result = subprocess.run(
        [sys.executable, "-c", code], env=VARIABLES, capture_output=True, text=True
    )
    if result.returncode:
        missing(f"{MODEL} cannot be downloaded: {result.stderr[-300:]}")
    return Path(result.stdout.splitlines()[-1])


@pytest.fixture(scope="session")
def tokenizer(model_folder):
    """The model's own, which shares no code with llama.cpp's."""
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(model_folder / "tokenizer.json"))


@pytest.fixture(scope="session")
def gguf_file(model_folder, tmp_path_factory):
    from tests.llama_cpp.converting import write_gguf

    path = tmp_path_factory.mktemp("gguf") / "model.gguf"
    write_gguf(model_folder, path)
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def engine(gguf_file):
    """As the manual says to start it."""
    template = Path(__file__).with_name("tools.jinja")
    with _serving(gguf_file, "--chat-template-file", template, "-lv", "10", "--log-disable") as url:
        yield url


@pytest.fixture(scope="module")
def plain_engine(gguf_file):
    """With the model's own template, which has no tools."""
    with _serving(gguf_file) as url:
        yield url


@contextlib.contextmanager
def _serving(gguf_file, *flags):
    command = [need_program("llama-server"), "--model", gguf_file, "--offline", "--port", "0"]
    command += ["--ctx-size", "1280", "--parallel", "1", "--threads", "1", "--cache-ram", "0"]
    with psutil.Popen(
        [*command, *flags], env={**os.environ, "OMP_NUM_THREADS": "1"}, stdin=subprocess.DEVNULL
    ) as process:

        def url():
            assert process.poll() is None, "llama-server did not start."
            ports = [
                each.laddr.port for each in process.net_connections() if each.status == "LISTEN"
            ]
            return ports and f"http://127.0.0.1:{ports[0]}"

        try:
            wait_for(
                lambda: (
                    url() and httpx.get(f"{url()}/health", trust_env=False, timeout=60).is_success
                ),
                120,
            )
            yield f"{url()}/v1"
        finally:
            process.kill()
