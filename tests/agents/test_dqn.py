import json
import re
import resource
import shutil
import signal
import subprocess
import sys
from importlib.metadata import version
from multiprocessing import resource_tracker

import numpy as np
import psutil
import pytest

from bugforge_env import DebuggerEnv, fix, load_dataset
from bugforge_env.agents import HeuristicAgent, make_env, run_episode
from bugforge_env.agents.dqn.agent import DEFAULT_POLICY_DIRECTORY, DQNAgent
from bugforge_env.agents.dqn.config import TrainConfig
from bugforge_env.agents.dqn.policy import Policy
from bugforge_env.cli import main
from bugforge_env.dataset.registry import BUILTIN_DIRECTORY
from bugforge_env.errors import InputError

SMALL_PROGRAM_FILE = BUILTIN_DIRECTORY / "programs" / "strings.toml"
TINY_OPTIONS = {
    "programs": [str(SMALL_PROGRAM_FILE)],
    "steps": 80,
    "warm_up": 16,
    "steps_per_update": 16,
    "episode_steps": 20,
    "envs": 2,
    "workers": 1,
    "validations": 1,
    "validation_tasks": 2,
    "batch": 16,
}
BUGGY_CODE, TESTS = "def f(a, b):\n    return a - b\n", "assert f(1, 2) == 3\nassert f(5, 3) == 8"


@pytest.fixture
def training():
    """The training module. It imports torch, so a test that uses it is skipped if torch is not installed."""
    from bugforge_env.agents.dqn import training

    return training


@pytest.fixture
def run_train_command(training, monkeypatch, capsys):
    """A function that runs `bugforge train` in this process, and returns its exit code and standard error."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["bugforge", "train", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, capsys.readouterr().err

    return run_command


@pytest.fixture(scope="module")
def heuristic_solved_counts():
    return {split: count_solved(HeuristicAgent(), split) for split in ("validation", "test")}


def count_solved(agent, split):
    tasks = load_dataset("builtin", split)
    with make_env(agent, tasks, max_steps=15) as env:
        return sum(run_episode(env, agent, task).solved for task in tasks)


def make_tiny_config(**options):
    return TrainConfig.create(**TINY_OPTIONS | options)


def test_trained_policy_beats_the_heuristic_on_held_out_programs(training, heuristic_solved_counts, tmp_path):
    config = TrainConfig(
        steps=5000,
        episode_steps=20,
        steps_per_update=16,
        envs=16,
        warm_up=500,
        typos=0,
        wide_share=0,
        validations=1,
        validation_tasks=1,
    )
    training.train(config, tmp_path)
    agent = DQNAgent.load(tmp_path)
    assert sum(count_solved(agent, split) for split in heuristic_solved_counts) > sum(heuristic_solved_counts.values())


def test_default_policy_is_small_and_beats_the_heuristic(heuristic_solved_counts):
    assert sum(path.stat().st_size for path in DEFAULT_POLICY_DIRECTORY.iterdir()) < 5_000_000
    assert count_solved(DQNAgent.load(), "test") >= heuristic_solved_counts["test"] + 10


def test_numpy_and_torch_agree_for_any_order_and_number_of_slots():
    import torch

    from bugforge_env.agents.dqn.model import QNetwork

    agent = DQNAgent.load()
    network = QNetwork(agent.policy.shape, token_dropout=0.5).eval()
    network.load_state_dict({f"weights.{name}": torch.tensor(array) for name, array in agent.policy.weights.items()})
    with DebuggerEnv(tokens=True, slots=32) as env:
        observation, info = env.reset(seed=0)
    slot_indices = [17, 3, 30]
    expected = agent.compute_q_values(observation, info["action_mask"])[slot_indices]
    batch = {
        name: torch.tensor(array if name == "state" else array.reshape(32, -1)[slot_indices].ravel())[None]
        for name, array in observation.items()
    }
    actual = agent.policy.shape.convert_to_q_values(network(batch))[0].detach()
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    batch["action_mask"][0, int(expected.argmax())] = 0
    assert network(batch).argmax() != expected.argmax()


def test_fix_does_not_import_torch():
    script = f"import sys, bugforge_env as b; print(b.fix({BUGGY_CODE!r}, {TESTS!r}).status, 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "fixed False\n"


@pytest.mark.parametrize(
    ("edit_metadata", "message"),
    [
        (lambda metadata: metadata["operators"].append("levitate"), "unregistered operators: levitate"),
        (lambda metadata: metadata["features"].remove("ochiai"), r"different features \(ochiai\)"),
        (lambda metadata: metadata["shape"].update(hidden=3), "do not match"),
        (lambda metadata: metadata.update(format=99), "newer BugForge"),
        (lambda metadata: metadata.pop("view"), "damaged"),
    ],
)
def test_incompatible_policy_is_rejected(tmp_path, edit_metadata, message):
    shutil.copytree(DEFAULT_POLICY_DIRECTORY, tmp_path, dirs_exist_ok=True)
    metadata = json.loads((tmp_path / "policy.json").read_text())
    edit_metadata(metadata)
    (tmp_path / "policy.json").write_text(json.dumps(metadata))
    with pytest.raises(InputError, match=message):
        Policy.load(tmp_path)


def test_saving_the_default_policy_reproduces_its_metadata(tmp_path):
    Policy.load(DEFAULT_POLICY_DIRECTORY).save(tmp_path)
    assert (tmp_path / "policy.json").read_text() == (DEFAULT_POLICY_DIRECTORY / "policy.json").read_text()


def test_worker_count_does_not_affect_the_weights(training, tmp_path):
    weights = []
    for worker_count in (1, 2):
        training.train(make_tiny_config(workers=worker_count), directory := tmp_path / str(worker_count))
        weights.append((directory / "last" / "policy.safetensors").read_bytes())
    assert weights[0] == weights[1]
    with pytest.raises(InputError, match="not empty: resume the training run"):
        training.train(make_tiny_config(), tmp_path / "1")


@pytest.mark.parametrize("view", ["slots", "classic"])
def test_policy_trained_with_an_encoder_is_usable_by_fix(training, tmp_path, tiny_encoder, view):
    training.train(make_tiny_config(view=view, encoder=tiny_encoder, pool=3, steps=40), tmp_path)
    assert Policy.load(tmp_path).encoder == tiny_encoder
    assert fix(BUGGY_CODE, TESTS, tmp_path, max_runs=3).test_runs > 0


def test_sigint_saves_a_checkpoint_that_resume_continues(run_train_command, tmp_path, monkeypatch):
    from bugforge_env.cli.train_display import TrainingDisplay

    resource_tracker.ensure_running()  # the first worker would start it, and it lives as long as this process
    existing_processes, worker_processes = set(psutil.Process().children(recursive=True)), set()

    def interrupt_after_first_validation(_display, progress):
        if progress.steps == 120:
            worker_processes.update(set(psutil.Process().children(recursive=True)) - existing_processes)
            signal.raise_signal(signal.SIGINT)

    # The learner collects 64 steps at a time, so the resumed run stops at exactly 120 + 64 steps.
    settings = [f"--set={setting}" for setting in ("warm_up=50", "validations=2", "validation_tasks=2")]
    with monkeypatch.context() as patch:
        patch.setattr(TrainingDisplay, "on_progress", interrupt_after_first_validation)
        options = ("--programs", SMALL_PROGRAM_FILE, "--steps", 184, "--envs", 4, *settings)
        exit_code, stderr = run_train_command("--out", tmp_path, *options)
    assert exit_code == 130 and "--resume" in stderr
    _, remaining_processes = psutil.wait_procs(worker_processes, timeout=30)
    assert worker_processes and all(process.status() == psutil.STATUS_ZOMBIE for process in remaining_processes)
    assert Policy.load(tmp_path / "last").training["trained_steps"] == 120

    exit_code, stderr = run_train_command("--resume", tmp_path)
    assert exit_code == 0
    assert re.findall(r"step +(\d+):", stderr) == ["184"]
    assert Policy.load(tmp_path / "last").training["trained_steps"] == 184
    manifest = json.loads((tmp_path / "train.json").read_text())
    assert (manifest["config"]["seed"], manifest["versions"]["torch"]) == (0, version("torch"))
    assert list((tmp_path / "tensorboard").glob("events.*")) and (tmp_path / "learning-curve.png").exists()


def test_full_disk_leaves_the_last_checkpoint_intact(training, tmp_path):
    def read_policy_files():
        return {path: path.read_bytes() for name in ("best", "last") for path in (tmp_path / name).iterdir()}

    class DiskFillingListener(training.TrainingListener):
        def on_validation(self, validation, baseline_name):
            self.saved_files = read_policy_files()
            max_file_bytes = max(map(len, self.saved_files.values())) // 2
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, original_limits[1]))

    original_limits, listener = resource.getrlimit(resource.RLIMIT_FSIZE), DiskFillingListener()
    try:
        with pytest.raises(OSError, match=r"trainer\.safetensors"):
            training.train(make_tiny_config(validations=2), tmp_path, listener)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    checkpoint_files = {path: data for path, data in listener.saved_files.items() if path.parent.name == "last"}
    assert read_policy_files().keys() == listener.saved_files.keys()
    assert read_policy_files().items() >= checkpoint_files.items()
    assert Policy.load(tmp_path / "last").training["trained_steps"] == 40


def test_torch_thread_count_is_restored_if_the_checkpoint_is_invalid(training, tmp_path):
    import torch

    training.train(make_tiny_config(steps=2), tmp_path)
    (tmp_path / "last" / "trainer.safetensors").write_text("invalid")
    original_count = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with pytest.raises(InputError, match="cannot be resumed"):
            training.resume(tmp_path)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(original_count)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--steps 0", "steps"),
        ("--set colour=red", "colour"),
        ("--resume .", "no training run"),
        ("--device abacus", "abacus"),
    ],
)
def test_invalid_option_prints_one_line_and_writes_nothing(
    run_train_command, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    exit_code, stderr = run_train_command(*arguments.split())
    assert (exit_code, stderr.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])
    assert message in stderr


def test_training_locks_its_directory_and_resumes_from_another_working_directory(training, tmp_path, monkeypatch):
    class ResumingListener(training.TrainingListener):
        def on_validation(self, validation, baseline_name):
            with pytest.raises(InputError, match="another process is writing"):
                training.resume(tmp_path / "run")

    shutil.copy(SMALL_PROGRAM_FILE, tmp_path / "programs.toml")
    monkeypatch.chdir(tmp_path)
    curve = training.train(make_tiny_config(steps=20, programs=["programs.toml"]), tmp_path / "run", ResumingListener())
    monkeypatch.chdir("run")
    assert len(curve) == 1
    assert training.resume(tmp_path / "run") == curve
