"""Time each public entry point, and check the speed targets. Exit 1 if one is missed. Linux only.

pip install --no-deps evalplus tempdir wget appdirs termcolor
python benchmarks/speed.py [WORD...] [--bugs DIRECTORY] [--seed N] [--encoder MODEL]

With WORD arguments, only the rows whose name contains one of them are measured.
"""

import multiprocessing
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from random import randrange
from statistics import geometric_mean
from typing import Any, NamedTuple

import speed_peers as peers
import speed_replies
import speed_steps
import speed_vector
from speed_interfaces import CASES, measure_case

from bugforge_env.harness import is_contained

MAX_GROWTH_FACTOR = 12


class PeerComparison(NamedTuple):
    name: str
    rate: float
    peer: str
    peer_rate: float
    target: float | None = None


def call_in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def compare_test_runs() -> Iterator[PeerComparison]:
    rates = call_in_new_process(peers.measure_test_run_rates)
    for peer, target in (("a new interpreter", 8), ("evalplus", 3), ("no isolation", None)):
        yield PeerComparison("`run_tests`", rates["run_tests"], peer, rates[peer], target)
    for peer, target in (("a new interpreter", 5), ("evalplus", 3)):
        yield PeerComparison("an isolated run", rates["isolated"], peer, rates[peer], target)


def compare_pytest_runs() -> Iterator[PeerComparison]:
    rates = call_in_new_process(peers.measure_pytest_run_rates)
    yield PeerComparison("pytest-style tests", rates["run_tests"], "starting pytest", rates["starting pytest"], 10)


def compare_step_rates(
    name: str, dataset: str, agent: str, target: float | None, **options: object
) -> Iterator[PeerComparison]:
    rate, baseline = call_in_new_process(speed_steps.measure_step_rate, dataset, agent, options)
    yield PeerComparison(name, rate, "a new interpreter", baseline, target)


def compare_real_step_rates(directory: Path) -> Iterator[PeerComparison]:
    rows = []
    for path in sorted(directory.glob("*.jsonl")) or sys.exit(f"{directory} contains no .jsonl task file"):
        rows += compare_step_rates(f"steps on {path.stem}", str(path), "random", 12)
        yield rows[-1]
    rate, baseline = geometric_mean(row.rate for row in rows), geometric_mean(row.peer_rate for row in rows)
    yield PeerComparison("their geometric mean", rate, "a new interpreter", baseline, 22)


def compare_pytest_steps(seed: int) -> Iterator[PeerComparison]:
    rate, baseline = (
        call_in_new_process(speed_steps.measure_format_step_rate, name, seed) for name in ("pytest", "asserts")
    )
    yield PeerComparison("steps with pytest-style tests", rate, "the same with asserts", baseline)


def compare_vector_envs() -> Iterator[PeerComparison]:
    for name, options, target in (
        ("`make_vec` of 16", {}, 1.7),
        ("the same, 15 steps to an episode", {"max_steps": 15}, None),
    ):
        rate, baseline = speed_vector.measure_vector_rates(options)
        yield PeerComparison(name, rate, "`SyncVectorEnv` on one core", baseline, target)


def compare_reply_rates(seed: int) -> Iterator[PeerComparison]:
    (rate, rewards), (baseline, expected_rewards) = (
        call_in_new_process(partial(speed_replies.measure_reply_rate, "builtin", seed, is_batch=is_batch))
        for is_batch in (True, False)
    )
    if rewards != expected_rewards:
        sys.exit("the rewards of a batch differ from those of single episodes")
    yield PeerComparison("`PatchReward`, 256 replies", rate, "one episode at a time", baseline)


def list_peer_benchmarks(bugs_directory: Path | None, seed: int) -> dict[str, Callable[[], Iterator[PeerComparison]]]:
    real_benchmarks = {"peers real": partial(compare_real_step_rates, bugs_directory)} if bugs_directory else {}
    return real_benchmarks | {
        "peers random": partial(compare_step_rates, "steps on the built-in set", "builtin", "random", 30),
        "peers short": partial(compare_step_rates, "the same, 15 to an episode", "builtin", "random", 15, max_steps=15),
        "peers heuristic": partial(compare_step_rates, "the same, heuristic actions", "builtin", "heuristic", None),
        "peers formats": partial(compare_pytest_steps, seed),
        "peers vector": compare_vector_envs,
        "peers replies": partial(compare_reply_rates, seed),
        "peers run_tests": compare_test_runs,
        "peers pytest": compare_pytest_runs,
    }


def print_row(*cells: object, is_header: bool = False) -> None:
    print("\n" * is_header + "|", " | ".join(map(str, cells)), "|", flush=True)
    if is_header:
        print_row(*["---"] * len(cells))


def run_peer_benchmarks(benchmarks: list[Callable[[], Iterator[PeerComparison]]]) -> Iterator[bool]:
    """Print a table row for each comparison, and yield whether it meets its target."""
    print_row("workload", "per second", "peer", "per second", "ratio", "target", is_header=True)
    for row in (row for benchmark in benchmarks for row in benchmark()):
        ratio = row.rate / row.peer_rate
        yield (is_met := ratio >= (row.target or 0))
        target = f"{row.target or ''}{'' if is_met else ': MISSED'}"
        print_row(row.name, f"{row.rate:,.0f}", row.peer, f"{row.peer_rate:,.1f}", f"{ratio:.3g}", target)


def run_scaling_benchmarks(names: list[str], seed: int, encoder: str) -> Iterator[bool]:
    """Print a table row for each case, and yield whether its time grows by at most `MAX_GROWTH_FACTOR`."""
    columns = "ms", "ten times the", "ms", "ratio", "caller's share of CPU", "caller MB", "workers MB"
    print_row("workload", *columns, is_header=True)
    for name in names:
        costs = call_in_new_process(measure_case, name, seed, encoder)
        small, large = costs[0], costs[-1]
        yield (is_met := (growth := large.seconds / small.seconds) <= MAX_GROWTH_FACTOR)
        growth_cells = [
            CASES[name].scaled_input,
            f"{large.seconds * 1e3:,.0f}",
            f"{growth:.1f}{'' if is_met else ': MISSED'}",
        ]
        caller_share = large.caller_cpu_seconds / (large.caller_cpu_seconds + large.worker_cpu_seconds)
        resource_cells = (
            f"{caller_share:.0%}",
            f"{large.caller_mb:.0f}",
            f"{large.worker_mb:.0f}" * bool(large.worker_mb),
        )
        print_row(
            name,
            f"{small.seconds * 1e3:,.0f}",
            *(growth_cells if CASES[name].scaled_input else [""] * 3),
            *resource_cells,
        )


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument(
        "--seed", type=int, default=randrange(1, 10**6), help="the seed for the inputs; by default a random one"
    )
    parser.add_argument("--bugs", type=Path, help="a directory of .jsonl task files with real bugs")
    parser.add_argument("--encoder", default="codebert", help="the encoder for Classic-v0")
    arguments = parser.parse_args()
    peer_benchmarks = list_peer_benchmarks(arguments.bugs, arguments.seed)
    peer_names, case_names = (
        [name for name in rows if any(map(name.__contains__, arguments.words))] for rows in (peer_benchmarks, CASES)
    )
    print(f"seed {arguments.seed}, containment {'on' if is_contained() else 'OFF'}")
    target_results = [
        *run_peer_benchmarks([peer_benchmarks[name] for name in peer_names]),
        *run_scaling_benchmarks(case_names, arguments.seed, arguments.encoder),
    ]
    sys.exit(not all(target_results))


if __name__ == "__main__":
    main()
