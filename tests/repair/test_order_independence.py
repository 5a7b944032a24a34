"""A result does not depend on which tasks the process ran before."""

import json
import subprocess
import sys

SCRIPT = """
import hashlib, json, sys
from dataclasses import replace
from bugforge_env import DebuggerEnv, fix, load_dataset
from bugforge_env.task import Goal

tasks = load_dataset("builtin", split="test")
# Bugs of one program share the caches of reference work, parsed tests and proposed edits.
siblings = [task for task in tasks if task.problem == tasks[0].problem][:2]
jobs = [(kind, task) for task in (*siblings, tasks[-1]) for kind in ("implement", "episode", "fix")]


def run_job(kind, task):
    if kind == "fix":
        repair = fix(task.program, task.tests, seconds=600, max_runs=40)
        return [repair.status, repair.code, repair.test_runs, repair.found_after]
    if kind == "implement":
        with DebuggerEnv([replace(task, goal=Goal.IMPLEMENT)], view="patch", allow_uncontained=True) as env:
            return [env.reset(seed=0)[0], env.step(task.reference)[1]]
    with DebuggerEnv([task], tokens=True) as env:
        digest, rewards, terminated = hashlib.sha256(env.reset(seed=0)[0]["features"]), [], False
        while not terminated and len(rewards) < 15:
            observation, reward, terminated, _, _ = env.step(1)
            digest.update(observation["features"].tobytes() + observation["tokens"].tobytes())
            rewards.append(reward)
        return [digest.hexdigest(), rewards]


print(json.dumps({f"{kind} {task.id}": run_job(kind, task) for kind, task in jobs[:: int(sys.argv[1])]}))
"""


def run_jobs(stride):
    return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT, str(stride)]))


def test_results_are_equal_in_forward_and_reverse_task_order():
    forward_results, reverse_results = run_jobs(1), run_jobs(-1)
    assert len(forward_results) == 9 and list(forward_results) == list(reverse_results)[::-1]
    assert forward_results == reverse_results
