import json
import os
import shlex
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest
from polling import wait_until
from typer.testing import CliRunner

import bugforge_env
from bugforge_env.agents import make_agent
from bugforge_env.cli import app
from bugforge_env.errors import AgentError, InputError
from bugforge_env.harness import is_contained
from bugforge_env.patches import CUT_OFF

pytestmark = pytest.mark.skipif(not is_contained(), reason="needs the sandbox")
APPLY_FIX = "p = Path('solution.py'); p.write_text(p.read_text().replace('-', '+'))\n"
IS_ALLOWED = """
def is_allowed(action):
    try:
        action()
        return True
    except OSError:
        return False
"""
# Starts a process that detaches from its parent and session. Its last argument is a marker that tests search for.
SPAWN_ORPHAN = "subprocess.Popen([sys.executable, '-c', 'import os, time; os.fork() or time.sleep(300)', {marker!r}], start_new_session=True).wait()\n"


@pytest.fixture
def make_command(tmp_path):
    """A function that saves a Python script, and returns the name of the agent that runs it."""

    def save_script(body, arguments=""):
        script = tmp_path / "my agent.py"
        script.write_text(
            f"import json, os, socket, subprocess, sys, time\nfrom pathlib import Path\n{IS_ALLOWED}{textwrap.dedent(body)}"
        )
        return f"cmd:{shlex.join([sys.executable, str(script)])} {arguments}"

    return save_script


def find_processes(marker):
    return [process for process in psutil.process_iter(["cmdline"]) if marker in (process.info["cmdline"] or ())]


def test_command_edits_the_file_or_prints_a_patch(make_command, run_agent, task):
    assert run_agent(make_command(APPLY_FIX + "print('I fixed it.')")).solved
    assert run_agent(make_command(f"print({task.reference!r})")).solved
    assert run_agent("cmd:sed -i s/-/+/ {file}").solved


def test_command_receives_files_stdin_and_placeholders(make_command, run_agent, task):
    name = make_command(
        """
        files = {path.name: path.read_text() for path in Path().iterdir()}
        print(json.dumps([files, sys.stdin.read(), sys.argv[1:], os.getcwd()]))
        """,
        "{prompt} -t={temperature} '$HOME' ; {other}",
    )
    files, stdin, arguments, directory = json.loads(run_agent(name, temperature=0.5).actions[0])
    assert files == {"solution.py": task.program.code, "visible_tests.py": task.tests, "INSTRUCTIONS.md": stdin}
    assert arguments == [stdin, "-t=0.5", "$HOME", ";", "{other}"]
    assert "Edit solution.py" in stdin and "4321" not in stdin and not Path(directory).exists()
    assert "add(1, 2)" not in run_agent(name, feedback="attempts").actions[0]


def test_command_gets_only_the_named_variables_and_their_keys_are_not_recorded(make_command, run_agent, monkeypatch):
    monkeypatch.setenv("AGENT_API_KEY", "made-up-key-1")
    monkeypatch.setenv("OTHER_API_KEY", "made-up-key-2")
    name = make_command("print(dict(os.environ), os.environ['AGENT_API_KEY'] == 'made-up-key-1')")
    [reply] = run_agent(name, pass_env=["AGENT_API_KEY"]).actions
    assert reply.endswith("True\n") and "OTHER_API_KEY" not in reply and "made-up-key" not in reply


def test_command_accesses_only_named_paths_and_the_network(make_command, run_agent, tmp_path, monkeypatch):
    home = tmp_path / "home"
    for path in (".tool/settings", ".cache/huggingface/hub/tasks", ".cache/other", ".cache/bugs.jsonl", "private.txt"):
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text("text")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("HF_HOME", str(home / ".cache/huggingface"))
    package = Path(bugforge_env.__file__).parent
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as daemon:
        monkeypatch.chdir(tmp_path)
        daemon.bind("daemon")
        daemon.listen()
        allowed = [
            "(Path.home() / '.tool/settings').write_text('new')",
            "(Path.home() / '.cache/other').read_text()",
            "(Path(os.environ['TMPDIR']) / 'note').write_text('')",
            f"socket.create_connection({server.getsockname()})",
            "socket.getaddrinfo('localhost', 80)",
        ]
        denied = [
            "(Path.home() / '.cache/other').write_text('')",
            "(Path.home() / '.cache/huggingface/hub/tasks').read_text()",
            "(Path.home() / '.cache/bugs.jsonl').read_text()",
            f"open({str(home / 'private.txt')!r})",
            f"open({str(next((package / 'dataset').rglob('*.jsonl*')))!r})",
            f"open('/proc/{os.getpid()}/environ').read()",
            f"socket.socket(socket.AF_UNIX).connect({str(tmp_path / 'daemon')!r})",
        ]
        name = make_command(
            f"print(json.dumps([text for text in {allowed + denied} if is_allowed(lambda: eval(text))]))"
        )
        paths = {"read_paths": ["~/.cache", package.parent], "hidden_paths": [home / ".cache/bugs.jsonl"]}
        assert json.loads(run_agent(name, config_paths=["~/.tool"], retries=0, **paths).actions[0]) == allowed
    assert (home / ".tool/settings").read_text() == "new"


def test_symlink_replacing_the_code_is_not_followed(make_command, run_agent, task, tmp_path):
    (tmp_path / "answer.py").write_text(task.reference)
    assert not run_agent(
        make_command(f"os.remove('solution.py'); os.symlink({str(tmp_path / 'answer.py')!r}, 'solution.py')")
    ).solved


def test_no_process_outlives_the_command(make_command, run_agent, tmp_path):
    marker = str(tmp_path / "marker")
    assert run_agent(make_command(SPAWN_ORPHAN.format(marker=marker) + APPLY_FIX)).solved and not find_processes(marker)


def test_edits_made_before_the_timeout_are_submitted(run_agent, tmp_path):
    marker = str(tmp_path / "marker")
    script = f"sed -i s/-/+/ solution.py; setsid sh -c 'sleep 300; true' {shlex.quote(marker)} & sleep 300"
    result = run_agent(f"cmd:sh -c {shlex.quote(script)}", time_limit=2)
    assert result.solved and result.actions[0].endswith(CUT_OFF) and not find_processes(marker)


def test_timeout_without_edits_is_a_cut_off_reply(run_agent):
    assert run_agent("cmd:sleep 300", time_limit=0.1).actions == (CUT_OFF,)


def test_command_is_killed_when_bugforge_is_killed(make_command, tmp_path):
    marker = str(tmp_path / "marker")
    name = make_command(SPAWN_ORPHAN.format(marker=marker) + "time.sleep(300)")
    with subprocess.Popen(
        [sys.executable, "-m", "bugforge_env", "eval", "--agent", name, "--limit", "1"], cwd=tmp_path
    ) as process:
        try:
            wait_until(lambda: find_processes(marker))
        finally:
            process.kill()
    wait_until(lambda: not find_processes(marker))


def test_failing_command_is_retried_and_its_error_is_redacted(make_command, run_agent, retry_delays, monkeypatch):
    monkeypatch.setenv("AGENT_API_KEY", "made-up-key-1")
    with pytest.raises(AgentError, match=r"after 2 attempts: exit status 1: quota of \$AGENT_API_KEY"):
        run_agent(
            make_command("sys.exit('quota of ' + os.environ['AGENT_API_KEY'])"), retries=1, pass_env=["AGENT_API_KEY"]
        )
    assert len(retry_delays) == 1


def test_command_is_rejected_without_a_sandbox(make_command, run_agent, monkeypatch):
    monkeypatch.setattr("bugforge_env.sandbox.commands.is_contained", lambda: False)
    with pytest.raises(InputError, match="allow_uncontained"):
        run_agent(make_command(APPLY_FIX))
    assert run_agent(make_command(APPLY_FIX), allow_uncontained=True).solved


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cmd:", {}, "empty"),
        ("cmd:no-such-program x", {}, "not found"),
        ("cmd:cat 'x", {}, "cannot be split"),
        ("cmd:cat", {"pass_env": ["NOT_SET_ANYWHERE"]}, "not set"),
        ("cmd:cat", {"pass_env": ["KEY=value"]}, "without their values"),
        ("cmd:cat", {"config_paths": ["/no/such/path"]}, "does not exist"),
    ],
)
def test_invalid_command_option_raises_a_specific_error(name, options, message):
    with pytest.raises(InputError, match=message):
        make_agent(name, **options)


def test_eval_hides_the_dataset_and_run_directory(make_command, task, tmp_path):
    record = {"id": "add", "buggy_code": task.program.code, "test_code": task.tests, "correct_code": task.reference}
    dataset, run_directory = tmp_path / "bugs.jsonl", tmp_path / "run"
    dataset.write_text(json.dumps(record) + "\n")
    hidden_paths = [str(dataset), str(run_directory / "evaluation.json")]
    name = make_command(
        f"assert not any(is_allowed(lambda: open(path)) for path in {hidden_paths})\nif 'Attempt 1' in sys.stdin.read(): {APPLY_FIX}"
    )
    agent_arguments = ["--agent", name, "--agent", "oracle", "--agent", "nothing", "--agent-read", tmp_path]
    options = "--view patch --turns 2 --feedback tests --retries 0 --workers 2".split()
    arguments = ["eval", *agent_arguments, "--dataset", dataset, "--out", run_directory, *options]
    assert CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    records = map(json.loads, (run_directory / "episodes.jsonl").read_text().splitlines())
    results = {record["agent"]: (record["solved"], len(record["steps"])) for record in records}
    assert results == {name: (True, 2), "oracle": (True, 1), "nothing": (False, 1)}
