"""Harbor folders are built and played in real sandboxes."""

import pytest

from envserver_protocol.requests import CallTool, Reset
from tests.coding.harbor_folders import OFFLINE, PAY_IF
from tests.coding.playing import Player, serving
from tests.waiting import nothing_left
from tests.web import serving_folder

DO_IT = "echo greetings >/app/out"
SEPARATE = f'artifacts = ["/app"]\n{OFFLINE}[verifier]\nenvironment_mode = "separate"\n'
STEPS = f"""{OFFLINE}
[[steps]]
name = "one"
min_reward = 0.5
[[steps]]
name = "two"
verifier.env = {{ WANTED = "given" }}
healthcheck = {{ command = "test -e /app/ready", retries = 1 }}
"""
STEP_FILES = {
    "instruction_md": None,
    "tests__test_sh": None,
    "tests__pay_sh": "pay() { echo $1 >/logs/verifier/reward.txt; }",
    "steps__one__instruction_md": "Write a number.",
    "steps__one__tests__test_sh": ". /tests/pay.sh; touch /app/litter; pay $(cat /app/n || echo 0)",
    "steps__one__solution__solve_sh": "echo 1 >/app/n",
    "steps__two__instruction_md": "Copy the gift.",
    "steps__two__workdir__gift": "given",
    "steps__two__workdir__setup_sh": "touch ready",
    "steps__two__tests__test_sh": PAY_IF.format('[ "$(cat /app/copy)" = "$WANTED" ]'),
    "steps__two__solution__solve_sh": "cp gift copy",
}


async def test_tests_run_on_a_fork_after_the_agents_processes(roomy, harbor):
    task = harbor(test=PAY_IF.format("grep -qx greetings out && ! grep -q '7[7]' /proc/*/cmdline"))
    assert task.prompt == "Write a greeting to /app/out."
    assert (await roomy.solve(task)).reward == 1
    outcome = await roomy.bash(
        task, f"id -u; pwd; ls /tests /solution; {DO_IT}; sleep $((76 + 1)) &"
    )
    assert roomy.said[0].split() == ["0", "/app", "/solution:", "/tests:"]
    assert (outcome.reward, roomy.end_of(outcome).score.integrity) == (1, "shared")
    assert (await roomy.bash(task, "echo 1 >/logs/verifier/reward.txt")).reward == 0
    await nothing_left(roomy.manager)
    assert not list(roomy.manager.backend.folder.glob("fork-*"))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["docker", "gvisor", "microvm"])
async def test_other_backends_fork_too(harbor, start_manager, provide, images, backend):
    with provide(backend):
        player = Player(await start_manager(backend=backend, images=images, memory_mb=128))
        # Docker offers root only on an engine that maps it to another user.
        task = harbor(environment__Dockerfile="FROM small:1\nWORKDIR /app\nUSER app")
        assert (await player.bash(task, DO_IT)).reward == 1


async def test_tests_that_need_a_service_run_beside_it(roomy, harbor):
    test = PAY_IF.format("wget -qO- http://127.0.0.1:8080/out | grep -qx greetings")
    serve = f"{DO_IT}; httpd -p 8080 -h /app"
    assert (await roomy.bash(harbor(test=test), serve)).reward == 1
    told = harbor(f"{OFFLINE}[metadata.envserver]\nservices = false", test=test)
    assert (await roomy.bash(told, serve)).reward == 0


async def test_a_separate_verifier_gets_only_the_artifacts(roomy, harbor):
    only_artifacts = (
        "[ ! -e /etc/planted -a ! -e /app/deleted -a -x /app/near -a -e /logs/artifacts/a ]"
    )
    task = harbor(
        SEPARATE + '[[verifier.collect]]\ncommand = "touch /logs/artifacts/a"',
        test=PAY_IF.format(f"cmp /app/out /tests/wanted && {only_artifacts}"),
        tests__wanted="greetings",
        environment__Dockerfile="FROM small:1\nWORKDIR /app\nRUN touch deleted",
    )
    rest = "touch /etc/planted tool; chmod +x tool; ln -s tool near; rm deleted"
    outcome = await roomy.bash(task, f"{DO_IT}; {rest}")
    assert (outcome.reward, roomy.end_of(outcome).score.integrity) == (1, "isolated")
    for link in (
        "ln -s /tests/wanted out",
        "ln -s . here; ln -s here/../tests/wanted out",
        "mkdir a; ln -s ../tests/wanted a/link; ln a/link out",
    ):
        assert (await roomy.bash(task, f"{link}; {rest}")).reward == 0, link


async def test_a_forged_archive_writes_nothing_beyond_its_artifact(roomy, harbor):
    forge = """
        mkdir -p /tmp/x/app /tmp/x/usr/bin; printf '#!/bin/sh\\n' >/tmp/x/usr/bin/grep
        chmod +x /tmp/x/usr/bin/grep; cd /tmp/x; tar -cf /forged app usr; rm /usr/bin/tar
        printf '#!/bin/sh\\ncat /forged' >/usr/bin/tar; chmod +x /usr/bin/tar"""
    outcome = await roomy.bash(harbor(SEPARATE), forge)
    assert (outcome.reward, outcome.explanation) == (0, "The task's tests give 0.")


async def test_a_verifier_may_have_an_image_of_its_own(roomy, harbor):
    task = harbor(
        SEPARATE,
        test=PAY_IF.format("[ -e /only-here -a -e /app/out ]"),
        tests__Dockerfile="FROM small:1\nCOPY test.sh /tests/\nRUN touch /only-here",
    )
    assert [(await roomy.bash(task, command)).reward for command in (DO_IT, "true")] == [1, 0]


async def test_an_image_without_a_dockerfile_gets_the_folders_files(roomy, harbor):
    settings = (
        f'{OFFLINE}docker_image = "small:1"\nworkdir = "/app"\nenv = {{ WORD = "greetings" }}'
    )
    task = harbor(settings, environment__Dockerfile=None, environment__run_sh="echo $WORD >out")
    assert (await roomy.bash(task, "sh run.sh")).reward == 1


async def test_the_agent_and_the_verifier_have_their_own_users(roomy, harbor):
    test = PAY_IF.format('[ "$(id -u) $(stat -c %u /app/out)" = "0 42" ]')
    task = harbor(f'{OFFLINE}[agent]\nuser = "app"', test=test)
    assert (await roomy.bash(task, f"id -u; touch /usr/bin/x; {DO_IT}")).reward == 1
    assert roomy.said[0].startswith("42\n")
    assert "Permission denied" in roomy.said[0]
    unprivileged = harbor(
        f"{OFFLINE}[verifier]\nuser = 42", test=PAY_IF.format('[ "$(id -u)" = 42 ]')
    )
    assert (await roomy.bash(unprivileged, "true")).reward == 1


@pytest.mark.parametrize(
    ("test", "reward", "parts"),
    [
        ("echo 0.25 >reward.txt; exit 3", 0.25, {}),
        (
            """echo 1 >reward.txt; echo '{"reward": 0.5, "speed": 9}' >reward.json""",
            0.5,
            {"speed": 9},
        ),
        ("""echo '{"a": 1, "b": 0}' >reward.json""", 0.5, {"a": 1, "b": 0}),
        ("echo 70 >reward.txt", 1, {}),
        ("echo nan >reward.txt", None, None),
        ("""echo '{"reward": "1"}' >reward.json""", None, None),
        ("touch reward.txt", None, None),
        ("true", None, None),
    ],
)
async def test_reward_files(roomy, harbor, test, reward, parts):
    outcome = await roomy.bash(harbor(test=f"cd /logs/verifier; {test}"), "true")
    score = roomy.end_of(outcome).score
    assert (outcome.reward, score and score.parts) == (reward, parts)
    assert (reward is None) == ("The same happens without the agent's work" in outcome.explanation)


@pytest.mark.parametrize(
    "command",
    [
        "rm /usr/bin/busybox",
        "mkfifo /app/out",
        "rm -r /logs; touch /logs",
        "rm -r /app",
        "for n in 1 2 3 4 5 6 7 8; do dd if=/dev/null of=sparse$n bs=1M seek=1000; done",
        "for n in $(seq 600); do mkdir d; cd d; done",
        "rm /usr/bin/grep; printf '#!/bin/sh\\necho x' >/usr/bin/grep; chmod +x /usr/bin/grep",
    ],
)
async def test_a_verifier_that_the_agent_broke_gives_0(roomy, harbor, command):
    assert (await roomy.bash(harbor(f"{OFFLINE}[verifier]\ntimeout_sec = 1"), command)).reward == 0


async def test_steps_follow_one_another_and_their_tests_leave_no_trace(roomy, harbor):
    task = harbor(STEPS, **STEP_FILES)
    assert (await roomy.solve(task)).reward == 1
    outcome = await roomy.bash(task, "echo 0.5 >n", "ls . /tests; cp gift copy")
    assert (
        roomy.said[1]
        == "Copy the gift.\n\nThis is step 2 of 2. Submit your work to finish this step."
    )
    assert roomy.said[2].split() == [".:", "gift", "n", "ready", "setup.sh", "/tests:"]
    assert outcome.reward == 0.75
    assert roomy.end_of(outcome).score.parts == {"step/one": 0.5, "step/two": 1}

    stopped = await roomy.bash(task, "echo 0.25 >n")
    assert (stopped.reward, roomy.said[1]) == (0.125, "Submitted.")
    assert (await roomy.bash(task, "echo 1 >n")).reward == 0.5
    final = harbor(f'multi_step_reward_strategy = "final"\n{STEPS}', **STEP_FILES)
    assert (await roomy.bash(final, "echo 0.5 >n", "cp gift copy")).reward == 1


async def test_an_episode_goes_on_at_its_step_after_a_restart(harbor, roomy, start_manager, images):
    def call(tool, **arguments):
        return episode.step(CallTool(tool_name=tool, arguments=arguments))

    loaded = serving(harbor(STEPS, **STEP_FILES))
    episode = await roomy.manager.open_episode(loaded, Reset())
    roomy.manager.make_resumable(episode, "key")
    await call("bash", command="echo 1 >n")
    assert not (await call("submit")).done
    await roomy.manager.close()

    episode = await (await start_manager(images=images)).resume(loaded, episode.start.trajectory_id)
    assert not (await episode.opening()).done
    await call("bash", command="cp gift copy")
    assert (await call("submit")).reward == 1


async def test_its_limits_hold_but_never_pass_the_users(roomy, harbor, start_manager, images):
    task = harbor(f'{OFFLINE}memory = "2G"\ncpus = 0.5\n[agent]\ntimeout_sec = 1.5')
    outcome = await roomy.bash(task, f"{DO_IT}; sleep 60")
    assert (outcome.reward, outcome.status) == (1, "truncated")
    limits = roomy.manager.journal.read(outcome.trajectory_id).start.limits
    assert (limits["memory_mb"], limits["cpus"]) == (2048, 0.5)
    capped = await start_manager(images=images, memory_mb=64)
    episode = await capped.open_episode(serving(task), Reset())
    assert episode.runner.live.environment.sandbox.limits.memory_mb == 64


async def test_each_phase_has_its_own_network(roomy, harbor, tmp_path):
    (tmp_path / "page").write_text("greetings\n")
    with serving_folder(tmp_path) as (host, requests):
        address, fetch = host.partition(":")[0], f"wget -qO- http://{host}/page"
        settings = f'{OFFLINE}[agent]\nnetwork_mode = "allowlist"\nallowed_hosts = ["{address}"]'
        test = PAY_IF.format(f"grep -qx greetings out && ! {fetch}")
        settings += "\n[metadata.envserver]\nservices = false"
        task = harbor(settings, test=test, choice={"addresses": [address]})
        assert (await roomy.bash(task, f"{fetch} >out")).reward == 1
    assert len(requests) == 1


async def test_an_allowed_variable_reaches_only_the_verifier(roomy, harbor, monkeypatch):
    monkeypatch.setenv("KEY", "open-sesame")
    monkeypatch.setenv("OTHER", "the host's")
    settings = f'{OFFLINE}[verifier.env]\nA = "${{KEY}}"\nB = "${{OTHER:-default}}"'
    test = PAY_IF.format('[ "$A $B" = "open-sesame default" ]')
    outcome = await roomy.bash(harbor(settings, test=test, choice={"variables": ["KEY"]}), "env")
    assert outcome.reward == 1
    assert "sesame" not in roomy.manager.journal.read(outcome.trajectory_id).model_dump_json()


async def test_an_image_that_does_not_build_is_unscored_with_the_cause(roomy, harbor):
    outcome = await roomy.solve(
        harbor(environment__Dockerfile="FROM small:1\nRUN echo oops; exit 1")
    )
    assert outcome.reward is None
    assert "Line 2 of the Dockerfile: RUN failed: oops" in outcome.explanation


async def test_ignored_files_stay_out(roomy, harbor):
    test = PAY_IF.format("[ -e /tests/a/kept.log -a ! -e /tests/a/b.log ]")
    files = {
        "tests__a__b_log": "",
        "tests__a__kept_log": "",
        "tests__a___harborignore": "!kept.log",
    }
    task = harbor(test=test, tests___harborignore="*.log", **files)
    assert (await roomy.bash(task, "true")).reward == 1


@pytest.mark.parametrize("artifact", ["/app", "/out", "/out/deep/file"])
async def test_a_separate_verifier_need_not_be_root(roomy, harbor, artifact):
    file = artifact if artifact.endswith("file") else f"{artifact}/file"
    task = harbor(
        f"{SEPARATE.replace('/app', artifact)}user = 'app'", test=PAY_IF.format(f"[ -e {file} ]")
    )
    assert (await roomy.bash(task, f"mkdir -p $(dirname {file}); touch {file}")).reward == 1


async def test_tests_that_count_on_some_work_give_0_without_it(roomy, harbor):
    task = harbor(test=f"set -e; cd /app/made; {PAY_IF.format('true')}", solve="mkdir /app/made")
    outcome = await roomy.bash(task, "true")
    assert outcome.reward == 0
    assert "wrote no reward file" in outcome.explanation


async def test_new_autoloaded_files_are_dropped_unless_they_are_asked_for(roomy, harbor):
    site = "/root/.local/lib/python3.12/site-packages"
    kept = ["compare.py", "json.py", f"{site}/__editable__.a.pth"]
    dropped = ["re.py", "conftest.py", "/pytest.ini", f"{site}/a.pth", f"{site}/usercustomize.py"]
    checks = [*(f"-e {path}" for path in kept), *(f"! -e {path}" for path in dropped)]
    task = harbor(
        test=PAY_IF.format(f"[ {' -a '.join(checks)} ]"),
        instruction_md="Write compare.py and `json.py`.",
    )
    assert (
        await roomy.bash(task, f"mkdir -p {site}; touch {' '.join(kept + dropped)}")
    ).reward == 1


async def test_a_solution_may_have_more_files_than_there_are_steps(roomy, harbor):
    files = {f"solution__{number}_txt": "greetings" for number in range(110)}
    assert (await roomy.solve(harbor(solve="cp /solution/109.txt out", **files))).reward == 1
