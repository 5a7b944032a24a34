"""Measure workloads on local workers and on a Ray cluster, and estimate their throughput on more cores.

python benchmarks/cluster.py [--cluster ADDRESS] [--workers N] [--scale X]

Requires the `ray` extra. Without --cluster, starts a cluster on this machine with one node per worker.
"""

import argparse
from contextlib import ExitStack, closing
from io import StringIO
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time
from unittest import mock

import numpy as np
from loopback import start_loopback_cluster

from bugforge_env.agents.dqn.config import TrainConfig
from bugforge_env.agents.dqn.curriculum import BugSampler
from bugforge_env.agents.dqn.environments import make_environments
from bugforge_env.agents.dqn.training import TrainingListener, train
from bugforge_env.cluster import Workers, messages, resolve_worker_count
from bugforge_env.dataset import generate_tasks, load_programs
from bugforge_env.evaluation import evaluate
from bugforge_env.harness import Harness

WARM_UP_FRACTION = 0.25
LINK_BYTES_PER_SECOND = 10e9 / 8
CORE_COUNTS = (100, 10_000)


class CostMeter(ExitStack):
    """Measures wall time, the driver's CPU time and message bytes per unit of work, after `WARM_UP_FRACTION`."""

    def __init__(self):
        super().__init__()
        self._message_bytes, self._samples = 0, []
        encode_job, decode_reply = messages.encode_job, messages.decode_reply
        self.enter_context(mock.patch.object(messages, "encode_job", lambda job: self._count_bytes(encode_job(job))))
        self.enter_context(
            mock.patch.object(messages, "decode_reply", lambda reply: decode_reply(self._count_bytes(reply)))
        )

    def _count_bytes(self, message):
        self._message_bytes += len(message)
        return message

    def record_sample(self, completed_units=None):
        unit_count = len(self._samples) if completed_units is None else completed_units
        self._samples.append((unit_count, perf_counter(), process_time(), self._message_bytes))

    def compute_unit_costs(self):
        unit_count, *costs = np.subtract(self._samples[-1], self._samples[int(len(self._samples) * WARM_UP_FRACTION)])
        return [cost / unit_count for cost in costs]


def run_empty_jobs(meter, scale, output_directory, workers, cluster):
    with Workers(StringIO, workers, cluster) as pool:
        pool.submit_to_each([str] * workers)
        pool.gather_results(lambda _: str)
        for _ in pool.map([bool] * int(4000 * scale)):
            meter.record_sample()


def run_evaluation(meter, scale, output_directory, **worker_options):
    evaluate(
        "dqn",
        limit=int(300 * scale),
        out=output_directory,
        on_progress=lambda _, completed_units, total: meter.record_sample(completed_units),
        **worker_options,
    )


def run_generation(meter, scale, output_directory, **worker_options):
    with Harness() as harness:
        programs = load_programs(harness=harness)
        generate_tasks(
            programs, int(1000 * scale), 0, harness, on_task=lambda _: meter.record_sample(), **worker_options
        )


def collect_transitions(meter, scale, output_directory, workers, cluster):
    config = TrainConfig(workers=workers, envs=16 * workers)
    bug_sampler = BugSampler(load_programs(split="train"), config.bug_counts, config.typos)
    with closing(make_environments(bug_sampler, config, cluster)) as envs:
        envs.seed(0)
        envs.reset()
        for step in range(int(400 * scale)):
            envs.step(np.zeros(config.envs, int))
            meter.record_sample(step * config.envs)


def run_training(meter, scale, output_directory, workers, cluster):
    class SamplingListener(TrainingListener):
        def on_progress(self, progress):
            meter.record_sample(progress.steps)

    envs = 16 * workers
    config = TrainConfig(workers=workers, envs=envs, steps=int(400 * scale) * envs, validations=1, validation_tasks=1)
    train(config, output_directory, SamplingListener(), cluster)


WORKLOADS = {
    "an empty job": run_empty_jobs,
    "eval, an episode": run_evaluation,
    "generate, a task": run_generation,
    "collecting, a step": collect_transitions,
    "train, a step": run_training,
}


def measure_workload(workload, scale, workers, cluster):
    with CostMeter() as meter, TemporaryDirectory() as output_directory:
        workload(meter, scale, Path(output_directory), workers=workers, cluster=cluster)
    return meter.compute_unit_costs()


def print_report(cluster, workers, scale):
    print(f"Measured on {workers} workers\n")
    print(
        "| work | where | wall ms | w: worker ms | d: driver CPU ms | driver's share | b: kB |\n" + "| --- " * 7 + "|"
    )
    estimates = []
    for name, workload in WORKLOADS.items():
        for backend, address in (("local", None), ("Ray", cluster)):
            wall_seconds, driver_seconds, message_bytes = measure_workload(workload, scale, workers, address)
            duration_cells = " | ".join(
                f"{seconds * 1e3:.3f}" for seconds in (wall_seconds, wall_seconds * workers, driver_seconds)
            )
            driver_share, kilobytes = driver_seconds / wall_seconds, message_bytes / 1e3
            print(f"| {name} | {backend} | {duration_cells} | {driver_share:.0%} | {kilobytes:.1f} |", flush=True)
        max_rates = {"driver": 1 / driver_seconds, "link": LINK_BYTES_PER_SECOND / message_bytes}
        bottlenecks = [
            min(({"cores": cores / wall_seconds / workers} | max_rates).items(), key=itemgetter(1))
            for cores in CORE_COUNTS
        ]
        rate_cells = " | ".join(f"{rate:,.0f} ({cause})" for cause, rate in bottlenecks)
        estimates.append(f"| {name} | {rate_cells} | {min(max_rates.values()) * wall_seconds * workers:,.0f} |")
    print("\nEstimated from Ray's rows, with a 10 Gbit/s link: units per second, and the bottleneck\n")
    print(f"| work | {CORE_COUNTS[0]:,} cores | {CORE_COUNTS[1]:,} cores | cores kept busy |\n" + "| --- " * 4 + "|")
    print(*estimates, sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cluster")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of each workload")
    arguments = parser.parse_args()
    if arguments.workers < 2:
        parser.error("--workers must be at least 2, since a single local worker runs in the driver")
    with ExitStack() as stack:
        address = arguments.cluster or stack.enter_context(start_loopback_cluster(arguments.workers)).address
        print_report(address, resolve_worker_count(arguments.workers, address), arguments.scale)


if __name__ == "__main__":
    main()
