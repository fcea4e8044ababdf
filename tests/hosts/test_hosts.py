"""With default settings, every host plays the environments, isolates, and is named by `doctor`."""

import json
from importlib.util import find_spec

import pytest

from envserver.cli.host_kinds import ALLOW_NAMESPACES
from envserver.sandbox.images.wheels import build_wheels
from envserver_office.workbench import PACKAGES
from tests.programs import missing

pytestmark = pytest.mark.slow

ROOT, USER = "root in a container", "an ordinary user in a container"
# The backend that `auto` must choose, how `doctor`'s name for the host begins, and a remedy.
EXPECTED = {
    "container": ("chroot", ROOT, "seccomp=unconfined"),
    "container-no-landlock": ("chroot", f"{ROOT}, without Landlock", "seccomp=unconfined"),
    "system-python": ("chroot", ROOT, "seccomp=unconfined"),
    "conda-python": ("chroot", ROOT, "seccomp=unconfined"),
    "space": ("process", USER, "--user 0"),
    "space-system-python": ("process", USER, "--user 0"),
    "rhel9": ("process", f"{USER}, with an older Landlock", "Linux 6.12"),
    "gvisor": ("namespace", "gVisor", "newer gVisor"),
    "one-id": ("namespace", "a root with few user ids", "outside that user namespace"),
    "no-network-namespaces": ("namespace", "Linux without network", "max_net_namespaces"),
    "rhel8": ("namespace", "Linux without overlays", "Linux 5.11"),
    "nfs": ("namespace", "Linux with a data folder", "--data on a local disk"),
}
HOSTS = [
    pytest.param(name, marks=pytest.mark.exhaustive) if name == "conda-python" else name
    for name in EXPECTED
]


@pytest.fixture
def wheels(images):
    """Most hosts have no network, so their pip is given these."""
    return images.cache.get("tests", "office-wheels", lambda out: build_wheels(PACKAGES, out, out))


@pytest.fixture(params=HOSTS)
def name(request):
    return request.param


@pytest.fixture
def report(name, make, wheels, images):
    """One visit serves all tests of a host, on whichever workers they run."""

    def visit(folder):
        with make(name, wheels) as host:
            offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels}
            ended = host.run("python", "-m", "tests.hosts.visit", **offline)
        (folder / "report").write_text(json.dumps([ended.returncode, ended.stdout, ended.stderr]))

    kept = images.cache.get("tests", f"visit-{name}", visit) / "report"
    status, output, errors = json.loads(kept.read_text())
    assert status == 0, errors
    return json.loads(output)


def test_each_environment_plays_a_reference_on_the_expected_backend(name, report):
    assert report["backend"] == EXPECTED[name][0]
    rewards = {name: played.get("mean_reward") for name, played in report["played"].items()}
    assert rewards == {"coding": 1, "office": 1, "browser": 1}, report["played"]


def test_a_sandbox_reaches_nothing_that_its_control_does(report):
    assert [target for target, reached in report["controls"].items() if not reached] == []
    assert report["reached"] == dict.fromkeys(report["controls"], False)


def test_doctor_names_the_host_and_a_remedy(name, report):
    _, kind, remedy = EXPECTED[name]
    found = report["doctor"]["host"]
    assert found["name"].startswith(kind)
    assert any(remedy in loss["remedy"] for loss in found["losses"]), found


def test_what_doctor_calls_lost_is_what_the_backend_lacks(report):
    lost = " ".join(loss["what"] for loss in report["doctor"]["host"]["losses"])
    can = report["doctor"]["backends"][report["backend"]]["can"]
    for capability, words in {"images": "no images", "root": "no root inside"}.items():
        assert (words in lost) == (not can[capability]["available"])


@pytest.mark.parametrize("name", ["space"])
def test_doctor_tries_the_packages_of_an_extra(report):
    """The hosts' pip has only the wheels for `office`."""
    if not find_spec("reasoning_gym"):
        missing("the extra `reasoning` is not installed")
    found = report["doctor"]["environments"]
    assert (found["office"]["available"], found["reasoning"]["available"]) == (True, False)
    assert "pip could not get the packages" in found["reasoning"]["reason"]


def test_doctors_remedy_for_a_container_restores_everything(make):
    remedy = ALLOW_NAMESPACES.split("`")[1].split()
    with make("container", options=[*remedy, "--volume=/root"]) as host:
        said = host.run("envserver", "doctor", "--backend=namespace", PIP_NO_INDEX="1").stdout
    assert "ok    host: Linux with user namespaces." in said
    assert "ok    namespace backend" in said


def test_a_space_without_landlock_refuses_and_doctor_says_what_to_change(make):
    with make("space-no-landlock") as host:
        played = host.run("envserver", "run", "coding", "--count=1")
        examined = host.run("envserver", "doctor", "--backend=process")
    assert (played.returncode, played.stdout) == (2, "")
    assert "Landlock" in played.stderr
    assert examined.returncode == 1
    assert "No sandbox can start" in examined.stdout
    assert "--user 0" in examined.stdout


@pytest.mark.exhaustive
def test_root_in_a_container_on_an_old_kernel_is_told_to_allow_namespaces(make):
    """It has all that `chroot` asks for in advance, and lacks only seccomp notification."""
    with make("container", kernel="linux-4.18") as host:
        examined = host.run("envserver", "doctor", "--backend=chroot")
    assert examined.returncode == 1
    assert f"unless through a Docker engine. {ALLOW_NAMESPACES}" in examined.stdout


@pytest.mark.exhaustive
@pytest.mark.timeout(3600)
def test_the_conformance_suite_passes(name, make):
    kind = f"{EXPECTED[name][0]}-no-cgroups"  # none of these hosts has any to give
    with make(name) as host:
        ended = host.run("pytest", "--quiet", "-k", kind, "tests/sandbox")
    assert ended.returncode == 0, ended.stdout
