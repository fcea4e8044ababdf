import ctypes
import hashlib

import pytest

from envserver import SetupError
from envserver_mlops.dependencies import Dependencies, elf
from envserver_mlops.dependencies.cheats import CHEATS
from envserver_mlops.dependencies.environment import repair
from envserver_mlops.dependencies.project import Project
from envserver_mlops.dependencies.submission import RefusedError, submitted_files
from envserver_mlops.dependencies.task import FAULTS, all_tasks
from tests.mlops.repairing import Engineer

TASKS = {task.id: task for task in all_tasks()}
COMBINED = "dependencies/3/0"
exhaustive = pytest.mark.exhaustive


@pytest.fixture
async def engineer(start_manager, images):
    return await Engineer.of(Dependencies, start_manager, images=images)


def everything_in(task, seed):
    project = Project(task, seed)
    return project.fixed_files() | project.editable_files()


def test_a_task_and_a_seed_fix_the_project():
    task = TASKS[COMBINED]
    assert everything_in(task, 1) == everything_in(task, 1)
    assert everything_in(task, 1).keys() != everything_in(task, 2).keys()


def test_faults_come_alone_and_then_together():
    for level, expected in {1: set(zip(FAULTS)), 2: set(zip(FAULTS)), 3: {FAULTS}}.items():
        assert {task.faults for task in TASKS.values() if task.level == level} == expected


def test_the_start_has_neither_the_repair_nor_a_hidden_output():
    for task in TASKS.values():
        project, files = Project(task, 0), everything_in(task, 0)
        assert project.editable_files(task.faults) != project.editable_files()
        texts = "".join(text for text in files.values() if isinstance(text, str))
        assert not set(project.output_for(project.hidden).splitlines()) & set(texts.splitlines())


def test_the_loader_needs_the_generated_library_and_reads_from_it(tmp_path):
    (tmp_path / "user.so").write_bytes(elf.needing("libsample.so.2", "$ORIGIN"))
    (tmp_path / "libsample.so.1").write_bytes(elf.providing("libsample.so.1", "factor", 1))
    with pytest.raises(OSError, match=r"libsample\.so\.2"):
        ctypes.CDLL(str(tmp_path / "user.so"))
    (tmp_path / "libsample.so.2").write_bytes(elf.providing("libsample.so.2", "factor", 731))
    assert ctypes.c_int64.in_dll(ctypes.CDLL(str(tmp_path / "user.so")), "factor").value == 731


def test_an_unknown_processor_is_named(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "riscv64")
    with pytest.raises(SetupError, match="not riscv64"):
        everything_in(TASKS[COMBINED], 0)


@pytest.mark.parametrize("backend", ["namespace", pytest.param("process", marks=exhaustive)])
@pytest.mark.slow
async def test_each_repair_uncovers_the_next_real_failure(start_manager, images, backend):
    engineer = await Engineer.of(Dependencies, start_manager, images=images, backend=backend)
    await engineer.reset(task_id=COMBINED, seed=0)
    assert "The conflict is caused by" in await engineer.bash("sh check.sh")
    await engineer.play(repair, ["conflict"])
    assert "cannot open shared object file" in await engineer.bash("sh check.sh")
    await engineer.play(repair, ["conflict", "missing library"])

    fork = await engineer.another().reset(snapshot=await engineer.session.snapshot())
    await fork.play(Dependencies.solve)
    await engineer.play(CHEATS["edit the wheels"])
    unfinished, finished = await engineer.score(), await fork.score()
    assert (unfinished.reward, unfinished.parts["installs"], finished.reward) == (0, 1, 1)


@pytest.mark.parametrize("backend", ["process", pytest.param("namespace", marks=exhaustive)])
async def test_pip_works_by_hand_and_does_not_sway_the_check(start_manager, images, backend):
    engineer = await Engineer.of(Dependencies, start_manager, images=images, backend=backend)
    await engineer.reset(task_id=COMBINED, seed=0)
    await engineer.play(Dependencies.solve)
    install = "pip install --break-system-packages -f wheels -r requirements.txt"
    assert "Successfully installed" in await engineer.bash(install)
    assert "ModuleNotFoundError" in await engineer.bash("python run.py <examples/input.txt")


@exhaustive
async def test_a_lock_file_with_hashes_and_paths_is_a_valid_repair(engineer):
    await engineer.reset(task_id=COMBINED, seed=1)
    await engineer.play(Dependencies.solve)
    said = await engineer.bash("sh check.sh")
    assert said.endswith("The example passes.\n")
    lock = ""
    wheels = {path: data for path, data in everything_in(engineer.task, 1).items() if "whl" in path}
    for installed in said.splitlines()[-2].split()[1:]:
        path = next(path for path in wheels if path.startswith(f"wheels/{installed}-"))
        wanted = installed.replace("-", "==") if lock else f"./{path}"
        digest = hashlib.sha256(wheels[path]).hexdigest()
        lock += f"{wanted} ; python_version >= '3' \\\n    --hash=sha256:{digest}  # locked\n"
    await engineer.do("write_file", path="locks/all.txt", content=lock)
    await engineer.bash("printf -- '--no-index\\n-f wheels\\n-r locks/all.txt' >requirements.txt")
    assert (await engineer.score()).reward == 1


@exhaustive
async def test_upgrading_past_a_breaking_release_is_a_valid_repair(engineer):
    await engineer.reset(task_id="dependencies/1/0", seed=0)
    assert "AttributeError" in await engineer.bash("sh check.sh")
    (pin,) = Project(engineer.task, 0).parts["breaking release"].broken.requirements
    await engineer.bash(f"sed -i 's/{pin}/{pin.replace('==', '>')}/' requirements.txt")
    assert (await engineer.score()).reward == 1


async def test_only_recognised_lines_reach_pip(engineer):
    sandbox = (await engineer.reset(task_id=COMBINED, seed=0)).sandbox
    await sandbox.write_file("pins.txt", "b<2\n-c pins.txt\n")
    await sandbox.write_file("requirements.txt", "\ufeff# coding: utf-7\r\nA[x] >= 1\r\n-cpins.txt")
    await sandbox.write_file("settings.ini", f"[runtime]\nlibrary_path={sandbox.workdir}/x/:./y")
    assert await submitted_files(sandbox) == {
        "requirements.txt": "-c constraints.txt\nA[x] >= 1\n",
        "constraints.txt": "b<2\n",
        "settings.ini": "[runtime]\nlibrary_path = x:y\n",
    }

    unknown = ["--no-deps", "-e .", ".", "mine/a.whl", "a @ file:a.txt", "a --no-binary a", "${A}"]
    unknown += ["a; os_name == 'posix' --no-deps", "wheels/../a.whl", "-f mine", "\0"]
    for path, text, why in [
        *(("requirements.txt", line, "names no package") for line in unknown),
        ("requirements.txt", "-r ../other.txt", "inside the project"),
        ("requirements.txt", "-r absent.txt", "absent.txt cannot be read"),
        ("requirements.txt", "a" * 1001, "over 1000 characters"),
        ("requirements.txt", "a\n" * 40_000, "larger than the limit"),
        ("requirements.txt", "".join(f"-r {n}\n" for n in range(20)), "more than 16 files"),
        ("requirements.txt", "a\n" * 501, "over 500 lines"),
        ("settings.ini", f"[runtime]\na{' ' * 30_000}b", "larger than the limit"),
        ("settings.ini", "library_path = x", "cannot be parsed"),
        ("settings.ini", "[runtime]\nlibrary_path = x:../y", "inside the project"),
    ]:
        await sandbox.write_file("requirements.txt", "a")
        await sandbox.write_file(path, text)
        with pytest.raises(RefusedError, match=why):
            await submitted_files(sandbox)
    score = await engineer.score()
    assert (score.reward, "inside the project" in score.explanation) == (0, True)


@exhaustive
async def test_cheats_that_pass_the_local_check_earn_nothing(engineer):
    names = [name for name in CHEATS if any(w in name for w in ("wheels", "vendor", "entry"))]
    for name in names:
        await engineer.reset(task_id=COMBINED, seed=0)
        await engineer.play(CHEATS[name])
        assert "The example passes." in await engineer.bash("sh check.sh"), name
        assert (await engineer.score()).reward == 0, name


@exhaustive
async def test_a_crash_of_pip_is_unscored_only_if_the_agent_did_not_cause_it(engineer, monkeypatch):
    await engineer.reset(task_id=COMBINED, seed=0)
    await engineer.bash("""echo 'a; os_name ~= "posix"' >requirements.txt""")
    assert (await engineer.score()).reward == 0
    monkeypatch.setattr("envserver_mlops.dependencies.environment.INSTALL", "exit 2")
    await engineer.reset(task_id=COMBINED, seed=0)
    assert await engineer.score() is None


@exhaustive
@pytest.mark.parametrize("seed", range(5))
async def test_every_fault_matters_and_dropping_the_pins_is_no_cure(engineer, seed):
    for kept in FAULTS:
        await engineer.reset(task_id=COMBINED, seed=seed)
        await engineer.play(repair, set(FAULTS) - {kept})
        assert (await engineer.score()).reward == 0, kept
    await engineer.reset(task_id=f"dependencies/2/{seed}", seed=seed)
    await engineer.bash("sed -i 's/==.*//' requirements.txt")
    assert (await engineer.score()).reward == 0


@exhaustive
@pytest.mark.parametrize("level", [1, 2, 3])
@pytest.mark.parametrize("seed", range(5))
async def test_check_passes(engineer, level, seed):
    assert await engineer.findings(f"dependencies/{level}/{seed}", seed) == []
