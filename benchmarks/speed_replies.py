"""Replies per second of `PatchReward` on a batch, compared with one Patch-v0 episode after another."""

from random import Random
from time import perf_counter

from bugforge_env import DebuggerEnv, Task, load_dataset
from bugforge_env.agents.trl import PatchReward
from bugforge_env.fix_actions import CLASSIC, propose
from bugforge_env.patches import format_code_block

TASK_COUNT, REPLIES_PER_TASK, BATCH_COUNT = 32, 8, 3


def make_batch(tasks: list[Task], rng: Random) -> list[tuple[Task, str]]:
    """Return distinct replies for each task: half are its reference, and the others random edits of that or its bug."""
    batch = []
    for task in tasks:
        edits = [
            proposal.edit
            for proposal in propose(task.reference, CLASSIC)
            if proposal.site.is_value and not proposal.site.loop_depth
        ]
        for index in range(REPLIES_PER_TASK):
            code = rng.choice(edits).apply(task.reference) if edits else task.program.code
            code = code if index % 2 else task.reference
            batch.append((task, f"The fix:\n{format_code_block(f'{code}\nattempt = {index}\n')}"))
    return batch


def measure_reply_rate(dataset: str, seed: int, *, is_batch: bool) -> tuple[float, list[float]]:
    """Return the replies per second, and their rewards. Each batch has new tasks, and a small one warms up."""
    rng = Random(seed)
    tasks = rng.sample(
        list({task.problem: task for task in load_dataset(dataset)}.values()), TASK_COUNT * BATCH_COUNT + 2
    )
    batches = [make_batch(tasks[:2], rng)] + [make_batch(tasks[2 + n :: BATCH_COUNT], rng) for n in range(BATCH_COUNT)]
    reward_function, rewards = PatchReward(tasks), []
    with DebuggerEnv(tasks, view="patch", max_steps=1) as env:
        for index, batch in enumerate(batches):
            if index == 1:
                start_time = perf_counter()
            if is_batch:
                rewards += reward_function(
                    None, [reply for _, reply in batch], [task.id for task, _ in batch], [0] * len(batch)
                )
            else:
                for task, reply in batch:
                    env.reset(seed=0, options={"task": task})
                    rewards.append(env.step(reply)[1])
    return BATCH_COUNT * TASK_COUNT * REPLIES_PER_TASK / (perf_counter() - start_time), rewards
