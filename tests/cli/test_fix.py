import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from bugforge_env.cli import main
from bugforge_env.harness import is_contained

COMMAND = [sys.executable, "-m", "bugforge_env"]
DEMO_DIRECTORY = Path(__file__).parents[2] / "examples" / "demo"
BUGGY_CODE = "def add(a, b):\n    return a - b\n"
TESTS = "assert add(1, 2) == 3\nassert add(5, 0) == 5\nassert add(2, 7) == 9\n"


@pytest.fixture(autouse=True)
def write_input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("calc.py").write_text(BUGGY_CODE)
    Path("t.py").write_text(TESTS)


@pytest.fixture
def run_fix(monkeypatch, capsys):
    """Return a function that runs `bugforge fix` through the entry point, in this process."""

    def run_main(*arguments):
        monkeypatch.setattr(sys, "argv", ["bugforge", "fix", "--agent", "heuristic", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return subprocess.CompletedProcess(sys.argv, exit_info.value.code, *capsys.readouterr())

    return run_main


def start_in_pty(*arguments):
    master_fd, slave_fd = pty.openpty()
    environment = {"TERM": "xterm", "PATH": os.environ["PATH"], "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    command = [*COMMAND, "fix", "--agent", "heuristic", *arguments]
    process = subprocess.Popen(command, stdout=slave_fd, stderr=slave_fd, env=environment)
    os.close(slave_fd)
    return process, master_fd


def read_pty(master_fd, until=None):
    output = b""
    with suppress(OSError):  # a pty raises EIO once the process has exited
        while not (until and until in output) and (chunk := os.read(master_fd, 4096)):
            output += chunk
    return output.decode(errors="replace")


def test_demo_is_fixed_by_the_default_agent_and_left_unchanged():
    before = (DEMO_DIRECTORY / "bowling.py").read_bytes()
    command = [
        *COMMAND,
        "fix",
        DEMO_DIRECTORY / "bowling.py",
        "--tests",
        DEMO_DIRECTORY / "test_bowling.py",
        "--seconds",
        "60",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "passes your 5 tests" in result.stdout
    assert "expected 21, got 22" in result.stdout
    assert (DEMO_DIRECTORY / "bowling.py").read_bytes() == before


def test_json_reports_the_fix_and_write_applies_it(run_fix):
    result = run_fix("calc.py", "--tests", "t.py", "--json", "--write")
    report = json.loads(result.stdout)
    assert " ".join(report) == (
        "status code diff passed total test_runs edits before after written "
        "found_after by_llm missed_examples rivals disagreements obstacle skipped_lines"
    )
    assert (result.returncode, report["status"], report["passed"], report["written"]) == (0, "fixed", 3, True)
    assert report["before"]["tests"][0]["actual"] == "-1"
    assert Path("calc.py").read_text() == report["code"] == BUGGY_CODE.replace("-", "+")
    second_result = run_fix("calc.py", "--tests", "t.py")
    assert (second_result.returncode, second_result.stdout) == (
        0,
        "calc.py already passes your 3 tests. Nothing to fix.\n",
    )


@pytest.mark.parametrize(
    "data",
    [
        b"# coding: latin-1\ndef add(a, b):\n    return a - b  # \xe9\n" + TESTS.encode(),
        b"\xef\xbb\xbf" + (BUGGY_CODE + TESTS).strip().replace("\n", "\r\n").encode(),
    ],
    ids=["latin-1", "windows"],
)
def test_write_and_the_piped_diff_change_only_the_bug(data):
    path = Path("my app", "my-script.py")
    path.parent.mkdir()
    path.write_bytes(data)
    stdout = subprocess.check_output([*COMMAND, "fix", path, "--tests", path, "--agent", "heuristic", "--write"])
    assert path.read_bytes() == data.replace(b"a - b", b"a + b")
    subprocess.run(["git", "apply", "--reverse"], input=stdout, check=True, capture_output=True)
    assert path.read_bytes() == data


@pytest.mark.parametrize(
    "code, expected_text", [("def add(*_):\n    return ''\n", "expected 3, got ''"), ("def add(a, b)\n", "SyntaxError")]
)
def test_failed_search_leaves_the_file_unchanged(run_fix, code, expected_text):
    Path("calc.py").write_text(code)
    result = run_fix("calc.py", "--tests", "t.py", "--write", "--max-runs", "1")
    assert result.returncode == 1
    assert "No fix found" in result.stdout and expected_text in result.stdout
    assert Path("calc.py").read_text() == code


def test_input_that_distinguishes_plausible_patches_is_shown(run_fix):
    Path("t.py").write_text("assert add(2, 2) == 4")
    report = json.loads(run_fix("calc.py", "--tests", "t.py", "--json").stdout)
    disagreement = report["disagreements"][0]
    alternative = disagreement["others"][0]
    output = run_fix("calc.py", "--tests", "t.py").stdout
    assert f"  {disagreement['call']}\n    this fix: {disagreement['result']}\n" in output
    assert f"{report['rivals'][alternative['rival']][-1]['description']}: {alternative['result']}\n" in output


def test_syntax_error_is_repaired_in_a_file_with_embedded_tests(run_fix):
    Path("calc.py").write_text(BUGGY_CODE.replace("):", ")") + TESTS)
    assert run_fix("calc.py", "--write", "--seconds", "60").returncode == 0
    assert Path("calc.py").read_text() == BUGGY_CODE.replace("-", "+") + TESTS


@pytest.mark.skipif(not is_contained(), reason="needs the sandbox")
def test_command_agent_fallback_runs_after_the_search_fails(run_fix):
    Path("calc.py").write_text("def add(*a):\n    return None\n" + TESTS)
    llm = "cmd:sed -i s/None/a[0]+a[1]/ solution.py"
    result = run_fix("calc.py", "--max-runs", "1", "--llm", llm, "--write")
    assert "The search failed, but the LLM found a fix" in result.stdout
    assert Path("calc.py").read_text() == "def add(*a):\n    return a[0]+a[1]\n" + TESTS


def test_fix_is_printed_even_if_writing_fails(run_fix):
    Path("calc.py").chmod(0o444)
    result = run_fix("calc.py", "--tests", "t.py", "--write", "--json")
    assert (result.returncode, json.loads(result.stdout)["written"]) == (2, False)
    assert re.fullmatch(r"bugforge: calc.py: .*read-only\n", result.stderr)


@pytest.mark.parametrize(
    "arguments, text, expected_pattern",
    [
        ("gone.py --tests t.py", "", "gone.py: No such file"),
        ("calc.py --tests .", "", r"\.: .*directory"),
        ("calc.py", "", "calc.py: .*no test"),
        ("x.py", "def f(:\n", "x.py: .*does not parse"),
        ("x.py --tests t.py", "\0", "x.py: binary data"),
        ("x.py --tests t.py", "x = " + "-" * 200 + "1", "x.py: nested more than"),
        ("calc.py --tests x.py", "", "x.py: the tests are empty"),
        ("calc.py --tests x.py", "x = 1", "x.py: the tests .*no test"),
        ("calc.py --tests x.py", "assert (", "x.py: the tests do not parse"),
        ("calc.py --tests t.py --include gone", "", "gone: No such file"),
        ("x.py", BUGGY_CODE + "assert add(1, 2 == 3", "x.py: the tests in the file do not parse"),
        ("calc.py --tests t.py --llm dqn", "", "--llm must be"),
        ("calc.py --tests t.py --pass-env KEY", "", "--device, --pass-env and --agent-config are for --llm"),
        ("calc.py --tests t.py --seconds nan", "", "--seconds must be"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_input_exits_2_with_a_one_line_error(run_fix, arguments, text, expected_pattern):
    Path("x.py").write_text(text)
    result = run_fix(*arguments.split())
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert re.match(f"bugforge: {expected_pattern}", result.stderr)


def test_terminal_output_has_attempts_and_color_and_escapes_user_text():
    Path("calc.py").write_text(BUGGY_CODE + "# [/red] \x1b]0;title\x07\n")
    process, master_fd = start_in_pty("calc.py", "--tests", "t.py")
    output = read_pty(master_fd)
    assert process.wait() == 0
    assert "3/3 pass" in output and "\x1b[32m+    return a + b" in output
    assert r"# [/red] \x1b]0;title\x07" in output


def test_ctrl_c_exits_quietly():
    Path("t.py").write_text("import time\ntime.sleep(60)\n" + TESTS)
    process, master_fd = start_in_pty("calc.py", "--tests", "t.py", "--seconds", "60")
    read_pty(master_fd, until=b"trying edits")
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in read_pty(master_fd)
    assert process.wait() == 130


@pytest.mark.parametrize(
    "arguments, forbidden_module", [("--help", "libcst"), ("fix calc.py --tests t.py", "stable_baselines3")]
)
def test_commands_do_not_import_unused_heavy_libraries(arguments, forbidden_module):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert not imported & {"torch", "transformers", "streamlit", forbidden_module}


def test_write_keeps_the_input_line_and_the_file_mode(run_fix):
    code = BUGGY_CODE + "print(add(int(input()), 1))\n"
    Path("calc.py").write_text(code)
    Path("calc.py").chmod(0o751)
    result = run_fix("calc.py", "--tests", "t.py", "--write", "--max-runs", "15")
    assert "on line 3 needs input" in result.stdout
    assert (Path("calc.py").read_text(), Path("calc.py").stat().st_mode & 0o777) == (code.replace("-", "+"), 0o751)


def test_missing_data_file_is_reported_and_nothing_is_written(run_fix):
    code = "import os\ndef is_ready():\n    return os.path.exists('n.txt')\nassert is_ready()\n"
    Path("app").mkdir()
    Path("app/check.py").write_text(code)
    Path("app/n.txt").touch()
    result = run_fix("app/check.py", "--write", "--json", "--timeout", "20")
    report = json.loads(result.stdout)
    assert (result.returncode, report["test_runs"], Path("app/check.py").read_text()) == (1, 0, code)
    assert "the file n.txt" in report["obstacle"]
