import importlib.util
import json

import pytest

from envserver_client.private import private_server
from tests.guide import install_sums
from tests.programs import missing


def pytest_runtest_setup():
    if importlib.util.find_spec("trl") is None:
        missing("TRL is not installed; `make test ALL=1` installs it")


@pytest.fixture(scope="package", autouse=True)
def data(tmp_path_factory):
    """The folder of this process's private server, which also has the environment `sums`."""
    folder = tmp_path_factory.mktemp("training")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENVSERVER_DATA", str(folder / "data"))
        patch.setenv("PYTHONPATH", install_sums(folder / "site"))
        patch.setenv("TRL_EXPERIMENTAL_SILENCE", "1")
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("OMP_NUM_THREADS", "1")
        yield folder / "data"
        private_server().leave()


@pytest.fixture(scope="package")
def tiny(data, tmp_path_factory):
    """The folder of a tiny model that stands in for a real one, and the file of its task."""
    from tests.training import tiny_model

    return tiny_model.build(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="package")
def tasks(tmp_path_factory):
    """`broken` has tests that cannot start, which is a failure of the infrastructure."""
    rows = [{"id": f"t{n}", "prompt": f"Task {n}.", "tests": "assert f() == 1"} for n in range(3)]
    rows.append({**rows[0], "id": "broken", "split": "test", "setup": "raise ModuleNotFoundError"})
    path = tmp_path_factory.mktemp("tasks") / "tasks.json"
    path.write_text(json.dumps(rows))
    return path
