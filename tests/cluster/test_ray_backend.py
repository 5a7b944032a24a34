import os
import re
import shutil
import socket
import subprocess
import sys
from importlib.util import find_spec
from io import StringIO
from pathlib import Path

import libcst as cst
import pytest

from bugforge_env import Program, Task, load_dataset
from bugforge_env.agents.dqn.agent import DEFAULT_POLICY_DIRECTORY
from bugforge_env.cluster import Workers, supervisor
from bugforge_env.dataset import generate_tasks, load_programs
from bugforge_env.dataset.task_files import write_tasks
from bugforge_env.errors import HarnessError, InputError
from bugforge_env.evaluation import evaluate
from bugforge_env.fix_actions import OPERATORS, Replacement, operator
from bugforge_env.harness import Harness

COMMAND = [sys.executable, "-m", "bugforge_env"]
needs_rllib = pytest.mark.skipif(find_spec("tree") is None, reason="needs ray[rllib]")


def get_outcomes(run):
    return {key: record.model_dump(exclude={"seconds"}) for key, record in run.records.items()}


def test_workers_run_on_every_node_with_usage_statistics_disabled(cluster):
    def get_node_info(_):
        import ray

        return ray.get_runtime_context().get_node_id(), os.environ["RAY_USAGE_STATS_ENABLED"]

    with Workers(StringIO, cluster=cluster.address) as workers:
        workers.submit_to_each([get_node_info] * workers.count)
        assert sorted(workers.gather_results(lambda _: get_node_info)) == sorted(
            (node.node_id, "0") for node in cluster.worker_nodes
        )


def test_eval_needs_no_shared_files_and_survives_node_loss(cluster, kill_node, tmp_path, caplog):
    input_directory = tmp_path / "inputs"
    shutil.copytree(DEFAULT_POLICY_DIRECTORY, input_directory / "policy")
    write_tasks(input_directory / "tasks.jsonl", load_dataset("builtin", "test")[:25])
    arguments = [input_directory / "policy", "random"], input_directory / "tasks.jsonl"
    local = evaluate(*arguments, max_runs=15, out=tmp_path / "local")

    def inject_failures(run_directory, completed_count, total_count):
        shutil.rmtree(input_directory, ignore_errors=True)
        if completed_count == 10:
            kill_node()

    remote = evaluate(
        *arguments, max_runs=15, out=tmp_path / "remote", cluster=cluster.address, on_progress=inject_failures
    )
    assert "a worker was lost" in caplog.text
    assert get_outcomes(remote) == get_outcomes(local)
    assert (remote.folder / "episodes.jsonl").read_text().count("\n") == 50


def test_generation_survives_node_loss(cluster, kill_node, caplog):
    with Harness() as harness:
        programs, generated_tasks = load_programs("builtin", "test", harness=harness), []

        def inject_failure(task):
            generated_tasks.append(task)
            if len(generated_tasks) == 30:
                kill_node()

        remote = generate_tasks(programs, 400, 1, harness, on_task=inject_failure, cluster=cluster.address)
        assert "a worker was lost" in caplog.text
        assert remote == generate_tasks(programs, 400, 1, harness)
        assert len(generated_tasks) == 400


def test_training_survives_node_loss_with_the_same_weights(cluster, kill_node, tmp_path, caplog):
    from bugforge_env.agents.dqn.config import TrainConfig
    from bugforge_env.agents.dqn.training import TrainingListener, train

    class FailureInjector(TrainingListener):
        def on_progress(self, progress):
            if progress.steps >= 200:
                kill_node()

    small_config = {"steps": 480, "warm_up": 32, "envs": 4, "validations": 1, "validation_tasks": 2, "batch": 16}
    train(TrainConfig(**small_config, workers=1), tmp_path / "local")
    train(TrainConfig(**small_config), tmp_path / "remote", FailureInjector(), cluster.address)
    assert "a worker was lost" in caplog.text
    local, remote = ((tmp_path / name / "last" / "policy.safetensors").read_bytes() for name in ("local", "remote"))
    assert local == remote


def test_user_operator_is_sent_to_workers(cluster, tmp_path):
    @operator(cst.Integer, prior=1)
    def replace_with_sum(site):
        yield Replacement("40 + 1002")

    try:
        task = Task("t", Program("def f():\n    return 1\n"), "assert str(f())[::-1] == '2401'")
        run = evaluate("heuristic", [task], out=tmp_path, cluster=cluster.address)
    finally:
        del OPERATORS["replace_with_sum"]
    assert "40 + 1002" in run.records["heuristic", "t"].code


def test_commands_accept_the_cluster_option(cluster, tmp_path):
    def run_command(*arguments):
        return subprocess.run([*COMMAND, *arguments], cwd=tmp_path, capture_output=True, text=True, check=True)

    generate_arguments = ["generate", "--split=test", "--format=pdb", "--target=4"]
    run_command(*generate_arguments, "--out=local.json")
    assert run_command(*generate_arguments, "--out=remote.json", "--cluster", cluster.address).stderr == ""
    assert (tmp_path / "local.json").read_bytes() == (tmp_path / "remote.json").read_bytes()
    assert (
        "heuristic"
        in run_command("eval", "--agent=heuristic", "--limit=3", "--rounds=2", "--max-runs=1", "--cluster=auto").stdout
    )


def test_connection_to_a_non_ray_port_times_out(cluster, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server:
        arguments = ["generate", "--out=x.jsonl", f"--cluster=127.0.0.1:{unresponsive_server.getsockname()[1]}"]
        result = subprocess.run([*COMMAND, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2
    assert result.stderr.splitlines()[-1].startswith("bugforge: cannot join the Ray cluster 127.0.0.1:")


def test_node_with_different_source_is_rejected(cluster, monkeypatch):
    from bugforge_env.cluster import ray_backend

    monkeypatch.setattr(ray_backend, "compute_source_digest", lambda: "older")
    with Workers(StringIO, 1, cluster.address) as workers, pytest.raises(InputError, match="another version"):
        list(workers.map([str]))


def test_startup_times_out_on_a_full_cluster(cluster, monkeypatch):
    with Workers(StringIO, cluster=cluster.address) as first_pool:
        first_pool.submit_to_each([str] * first_pool.count)
        first_pool.gather_results(lambda _: str)
        monkeypatch.setattr(supervisor, "START_TIMEOUT_SECONDS", 1)
        with Workers(StringIO, 1, cluster.address) as second_pool, pytest.raises(HarnessError, match="no free core"):
            list(second_pool.map([str]))


@needs_rllib
def test_rllib_runners_step_the_environment(cluster, tmp_path):
    example = Path(__file__).parents[2] / "examples" / "rllib_ppo.py"
    stdout = subprocess.check_output([sys.executable, example, "256", cluster.address], cwd=tmp_path, text=True)
    assert re.search(r"\d{3} steps from 2 runners, mean reward -?\d", stdout)


@needs_rllib
def test_rllib_runner_accepts_the_unwrapped_classic_view(cluster, tiny_encoder):
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

    options = {"encoder": tiny_encoder, "max_steps": 3}
    runner = SingleAgentEnvRunner(config=PPOConfig().environment("BugForge/Classic-v0", env_config=options))
    episodes = runner.sample(num_episodes=2)
    runner.stop()
    assert [episode.is_terminated and 1 <= len(episode) <= 3 for episode in episodes] == [True, True]
