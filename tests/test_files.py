"""A failed write leaves the previous files intact. The kernel interrupts each write through RLIMIT_FSIZE."""

import errno
import multiprocessing
import os
import resource
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from bugforge_env import files, load_dataset
from bugforge_env.agents.dqn.agent import DEFAULT_POLICY_DIRECTORY
from bugforge_env.agents.dqn.policy import Policy
from bugforge_env.dataset.task_files import write_tasks
from bugforge_env.errors import InputError
from bugforge_env.evaluation import evaluate
from bugforge_env.evaluation.run_writer import append_record, open_for_writing, write_results
from bugforge_env.evaluation.runs import EPISODES_FILE, load_run
from bugforge_env.files import write_file_atomically, write_files_atomically
from bugforge_env.userfiles import SourceFile

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

TASKS = load_dataset("builtin")
# The SIGXFSZ handler, and the exit code that results when the process exceeds the limit.
FAILURE_MODES = {
    "full disk": (signal.SIG_IGN, errno.EFBIG),
    "Ctrl-C": (lambda *_: signal.raise_signal(signal.SIGINT), 130),
    "kill": (signal.SIG_DFL, -signal.SIGXFSZ),
}


@pytest.fixture(params=FAILURE_MODES)
def run_failing_write(request):
    """Return a function that calls `write` in a child process, which fails once a file exceeds `max_file_bytes`."""
    handler, exit_code = FAILURE_MODES[request.param]

    def write_under_limit(write, max_file_bytes):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGXFSZ, handler)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
        try:
            try:
                write()
            except (OSError, InputError) as error:
                os._exit(errno.EFBIG * (os.strerror(errno.EFBIG) in str(error)))
        except KeyboardInterrupt:  # also raised while the OSError is being handled
            os._exit(130)

    def run_failing_write(write, max_file_bytes):
        process = multiprocessing.get_context("fork").Process(target=write_under_limit, args=(write, max_file_bytes))
        process.start()
        process.join()
        assert process.exitcode == exit_code

    return run_failing_write


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def prepare_source_file(directory):
    (directory / "code.py").write_text("x = 1\n")
    return lambda: SourceFile.read(directory / "code.py").write("x = 2\n" * 5000), 1000


def prepare_task_file(directory):
    write_tasks(directory / "bugs.jsonl.gz", TASKS[:2])
    return lambda: write_tasks(directory / "bugs.jsonl.gz", TASKS), 1000


def prepare_new_file(directory):
    return lambda: write_tasks(directory / "bugs.jsonl", TASKS), 1000


def prepare_policy_with_oversized_metadata(directory):
    policy = Policy.load(DEFAULT_POLICY_DIRECTORY)
    policy.save(directory)
    new_policy = replace(
        policy, weights={"few": next(iter(policy.weights.values()))[:1]}, training={"note": "x" * 50_000}
    )
    return lambda: new_policy.save(directory), 40_000


@pytest.mark.parametrize(
    "prepare_write", [prepare_source_file, prepare_task_file, prepare_new_file, prepare_policy_with_oversized_metadata]
)
def test_failed_write_leaves_the_directory_unchanged(prepare_write, run_failing_write, tmp_path, request):
    write, max_file_bytes = prepare_write(tmp_path)
    files_before = read_files(tmp_path)
    run_failing_write(write, max_file_bytes)
    files_after = read_files(tmp_path)
    assert {path: files_after[path] for path in files_before} == files_before
    if "kill" not in request.node.name or files._open_anonymous_file(tmp_path):
        assert files_after.keys() == files_before.keys()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return evaluate("heuristic", TASKS[:2], max_runs=2, workers=1, out=tmp_path_factory.mktemp("run"))


def test_run_directory_stays_readable_and_appendable_after_failed_writes(run, run_failing_write):
    files_before, record = read_files(run.folder), next(iter(run.records.values()))
    run_failing_write(lambda: write_results(run.folder), 100)
    run_failing_write(lambda: append_record(run.folder, record), len(files_before[run.folder / EPISODES_FILE]) + 20)
    assert load_run(run.folder).records == run.records
    with open_for_writing(run.folder):
        assert read_files(run.folder).items() >= files_before.items()
        append_record(run.folder, record)
    assert load_run(run.folder).records == run.records


def test_interrupted_write_removes_named_temporary_files(tmp_path, monkeypatch):
    def generate_interrupted_chunks():
        yield b"new"
        assert len(list(tmp_path.iterdir())) == 3
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(files, "_DESCRIPTOR_DIRECTORY", tmp_path / "absent")
    write_file_atomically(tmp_path / "a", b"old")
    with pytest.raises(KeyboardInterrupt):
        write_files_atomically({tmp_path / "a": b"new", tmp_path / "b": generate_interrupted_chunks()})
    assert read_files(tmp_path) == {tmp_path / "a": b"old"}


def test_error_names_the_file_that_failed(tmp_path):
    with pytest.raises(FileNotFoundError) as exception_info:
        write_files_atomically({tmp_path / "a": b"", tmp_path / "absent" / "b": b""})
    assert Path(exception_info.value.filename) == tmp_path / "absent" / "b"
    assert not read_files(tmp_path)


def test_file_with_the_maximum_name_length_is_written(tmp_path):
    path = tmp_path / ("n" * os.pathconf(tmp_path, "PC_NAME_MAX"))
    write_file_atomically(path, b"text")
    assert read_files(tmp_path) == {path: b"text"}


def test_fifo_is_written_in_place(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_file_atomically(pipe, b"text")
        assert reader.read() == b"text"
    assert pipe.is_fifo()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write another user's file")
def test_replaced_file_keeps_its_owner(tmp_path):
    (path := tmp_path / "a").touch()
    os.chown(path, 1234, 5678)
    write_file_atomically(path, b"text")
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)
