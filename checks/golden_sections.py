"""The behaviour that `golden.py` records. Each section yields named values, and runs in an empty working directory.

Only API that the user documentation shows is used, so that the same file runs on older versions of BugForge.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any

import gymnasium
from small_encoder import save_small_encoder

from bugforge_env import Task, fix, fix_project, load_dataset, score_patch
from bugforge_env.agents import make_agent, make_env
from bugforge_env.dataset import add_hidden_tests, inject, load_programs
from bugforge_env.fix_actions import CLASSIC, OPERATORS, propose
from bugforge_env.harness import Harness

type Items = Iterator[tuple[str, object]]
type Policy = Callable[[Any, dict[str, Any]], Any]

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
UNREACHED_TIMEOUT_SECONDS = 3000
"""Makes `max_runs` the only limit of a search, so that its result does not depend on the machine's load."""

PROJECT_FILES = {
    "shop/__init__.py": "",
    "shop/prices.py": """\
RATES = {"book": 5, "food": 10}


def add_tax(price, category):
    rate = RATES.get(category, 20)
    return price + price * rate // 100


def apply_discount(price, quantity):
    if quantity >= 10:
        return price - price // 10
    return price
""",
    "shop/cart.py": """\
from shop.prices import add_tax, apply_discount


def compute_total(items):
    total = 0
    for price, quantity, category in items:
        total += add_tax(apply_discount(price * quantity, quantity), category)
    return total
""",
    "tests/test_shop.py": """\
from shop.cart import compute_total
from shop.prices import add_tax, apply_discount


def test_tax():
    assert add_tax(200, "book") == 210
    assert add_tax(100, "toy") == 120


def test_discount():
    assert apply_discount(100, 10) == 90
    assert apply_discount(100, 9) == 100


def test_total():
    assert compute_total([(100, 2, "food"), (10, 20, "toy")]) == 436


def test_empty_total():
    assert compute_total([]) == 0
""",
    "pyproject.toml": "[tool.pytest.ini_options]\npythonpath = ['.']\n",
}
PROJECT_BUGS = {
    "comparison": [(">= 10", "> 10")],
    "table": [('"book": 5', '"book": 6')],
    "two-files": [(">= 10", "> 10"), ("total = 0", "total = 1")],
}
SYNTAX_ERRORS = {
    "colon": (r":\n", "\n"),
    "closing-bracket": (r"\)(?=\n)", ""),
    "opening-bracket": (r"\[", ""),
    "comma": (", ", " "),
    "equals": (" == ", " = "),
    "indentation": (r"\n {8}", "\n    "),
    "keyword": ("return ", "retrun "),
    "quote": ('"', ""),
    "dialect": (" and ", " && "),
    "comment": (r"\n {4}(?=for|while|if)", "\n    # "),
    "undefined-name": (r"\blen\(", "lenn("),
    "missing-import": (r"(?m)^(import|from) .*\n", ""),
}
"""For each kind of error, a pattern and the text that replaces its first match in a correct program."""


def sample_tasks(count: int, seed: int, dataset: str = "builtin", **options: Any) -> list[Task]:
    return Random(seed).sample(list(load_dataset(dataset, **options)), count)


def run_command(command_line: str, expected_exit_codes: Sequence[int] = (0,)) -> str:
    """Run `bugforge` with the arguments in `command_line`, and return its standard output."""
    process = subprocess.run(
        [sys.executable, "-m", "bugforge_env", *command_line.split()], capture_output=True, text=True
    )
    if process.returncode not in expected_exit_codes:
        raise RuntimeError(f"`bugforge {command_line}` exited with {process.returncode}:\n{process.stderr}")
    return process.stdout


def write_project(directory: str, replacements: Iterable[tuple[str, str]] = ()) -> None:
    for name, text in PROJECT_FILES.items():
        for old, new in replacements:
            text = text.replace(old, new)
        path = Path(directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def read_json_lines(path: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def describe_task(task: Task | None) -> object:
    return task and [task.id, task.program.code, task.tests, task.hidden_tests, task.reference, task.description]


def remove_durations(value: Any) -> Any:
    """Return the JSON data `value` without the keys that hold wall-clock time."""
    if isinstance(value, dict):
        return {key: remove_durations(item) for key, item in value.items() if "seconds" not in key}
    return [remove_durations(item) for item in value] if isinstance(value, list) else value


def record_rollout(name: str, env: gymnasium.Env[Any, Any], policy: Policy, **reset_arguments: Any) -> Items:
    """Run one episode of `policy`, or until it returns None, and yield the observations, rewards and `info` apart."""
    observation, info = env.reset(**reset_arguments)
    observations, infos, transitions = [observation], [info], []
    terminated = truncated = False
    while not (terminated or truncated) and (action := policy(observation, info)) is not None:
        observation, reward, terminated, truncated, info = env.step(action)
        observations.append(observation)
        infos.append(info)
        transitions.append([action, reward, terminated, truncated])
    yield f"{name}/observations", observations
    yield f"{name}/rewards", transitions
    yield f"{name}/info", infos


def create_random_policy(seed: int) -> Policy:
    rng = Random(seed)
    return lambda observation, info: int(rng.choice(info["action_mask"].nonzero()[0]))


def create_scripted_policy(replies: Iterable[str]) -> Policy:
    remaining_replies = iter(replies)
    return lambda observation, info: next(remaining_replies, None)


def select_first_slot(observation: object, info: object) -> int:
    return 0


def record_slot_rollouts(episode_count: int = 12) -> Items:
    with gymnasium.make("BugForge/Debugger-v0", split="train", max_steps=30) as env:
        for seed in range(episode_count):
            yield from record_rollout(f"random/{seed}", env, create_random_policy(seed), seed=seed)
    with gymnasium.make("BugForge/Debugger-v0", split="test", max_steps=40, tokens=True) as env:
        for seed in range(episode_count):
            yield from record_rollout(f"heuristic/{seed}", env, select_first_slot, seed=seed)
    with gymnasium.make("BugForge/Debugger-v0", max_steps=8, slots=16, rollback=False, operators=CLASSIC) as env:
        for seed in range(episode_count // 3):
            yield from record_rollout(f"no-rollback/{seed}", env, create_random_policy(seed), seed=seed)


def inject_bugs(count: int, seed: int, **options: Any) -> list[Task]:
    rng = Random(seed)
    with Harness() as harness:
        programs = rng.sample(list(load_programs("builtin", split="test", harness=harness)), count)
        return [task for program in programs if (task := inject(program, rng, harness, **options))]


def record_widened_rollouts() -> Items:
    tasks = inject_bugs(8, seed=1, bugs=2) + inject_bugs(4, seed=2, typos=1.0)
    with gymnasium.make("BugForge/Debugger-v0", dataset=tasks, max_steps=80, tokens=True, widen_after=10) as env:
        for task in tasks:
            yield from record_rollout(task.id, env, select_first_slot, seed=0, options={"task": task.id})


def record_dqn_rollouts() -> Items:
    agent = make_agent("dqn")
    tasks = sample_tasks(16, seed=3)
    with make_env(agent, tasks, max_steps=60, widen_after=20) as env:
        for task in tasks:
            yield from record_rollout(
                task.id,
                env,
                lambda observation, info: agent.act(observation, info["action_mask"]),
                seed=0,
                options={"task": task.id},
            )


def record_encoder_rollouts() -> Items:
    save_small_encoder(encoder_directory := Path("encoder").resolve())
    for name, episode_count in (("Classic-v0", 8), ("Debugger-v0", 2)):
        with gymnasium.make(f"BugForge/{name}", encoder=str(encoder_directory), max_steps=6) as env:
            for seed in range(episode_count):
                yield from record_rollout(f"{name}/{seed}", env, create_random_policy(seed), seed=seed)


def record_patch_rollouts(
    name: str, tasks: list[Task], create_replies: Callable[[Task], list[str]], **options: Any
) -> Items:
    with gymnasium.make("BugForge/Patch-v0", dataset=tasks, disable_env_checker=True, **options) as env:
        for task in tasks:
            policy = create_scripted_policy(create_replies(task))
            yield from record_rollout(f"{name}/{task.id}", env, policy, seed=0, options={"task": task.id})


def create_patch_replies(task: Task) -> list[str]:
    """Return a reply with no code, one that fails, one that cannot be applied, and the reference."""
    return [
        "I am not sure.",
        f"```python\n{task.program.code}\nunused = 1\n```",
        "<<<<<<< SEARCH\nno such line\n=======\npass\n>>>>>>> REPLACE\n",
        f"```python\n{task.reference}```",
    ]


def record_text_rollouts(task_count: int = 3) -> Items:
    repairs = sample_tasks(task_count, seed=4)
    yield from record_patch_rollouts("repair", repairs, create_patch_replies)
    yield from record_patch_rollouts(
        "repair-shaped", repairs, create_patch_replies, feedback="tests", prompt="free", edit_size_weight=1, f1_weight=2
    )
    yield from record_patch_rollouts(
        "repair-correct", repairs, lambda task: ["NO CHANGES"], feedback="attempts", correct_share=1
    )
    yield from record_patch_rollouts("implement", sample_tasks(task_count, 5, "builtin-tdd"), create_patch_replies)
    staged_tasks = sample_tasks(task_count, 6, "builtin-tdd", one_at_a_time=True, description=False)
    yield from record_patch_rollouts("implement-staged", staged_tasks, create_patch_replies)

    test_tasks = sample_tasks(task_count, 7, "write-test")
    yield from record_patch_rollouts("test", test_tasks, lambda task: ["import os", "assert True", task.reference])
    yield from record_patch_rollouts("test-wrong", test_tasks, lambda task: ["assert False"])

    find_tasks = sample_tasks(task_count, 8, "find-input")
    yield from record_patch_rollouts("find", find_tasks, lambda task: ["assert True", task.tests, task.reference])
    yield from record_patch_rollouts("find-wrong", find_tasks, lambda task: ["assert False", task.reference])

    problem = {
        "task_id": 2,
        "text": "Write a function to double a number.",
        "code": "def double(n):\n    return 2 * n\n",
        "test_list": ["assert double(2) == 4", "assert double(5) == 10"],
    }
    Path("solutions.jsonl").write_text(json.dumps(problem))
    descriptions = {"original": problem["text"], "paper_1": {"ambiguous": "Make a number larger."}}
    Path("mbpp.json").write_text(
        json.dumps([{"task_id": 2, "test_cases": "\n".join(problem["test_list"]), **descriptions}])
    )
    answer_tasks = list(load_dataset("llmeval", path="mbpp.json", solutions="solutions.jsonl"))
    for name, reply in {
        "right": "def twice(n):\n    return n + n\n",
        "wrong": "def double(n):\n    return n\n",
    }.items():
        yield from record_patch_rollouts(f"answer-{name}", answer_tasks, lambda task, reply=reply: [reply])


def describe_proposals(code: str) -> list[list[Any]]:
    return [
        [edit.operator, edit.node, edit.line, edit.start, edit.end, edit.new, edit.describe(), proposal.weight]
        for proposal in propose(code)
        for edit in [proposal.edit]
    ]


def record_proposals(programs: dict[str, str]) -> Items:
    """Yield the edits by program and again by operator, so that a difference names both."""
    edits_by_operator = defaultdict(list)
    for name, code in programs.items():
        edits = describe_proposals(code)
        yield f"program/{name}", edits
        for edit in edits:
            edits_by_operator[edit[0]].append([name, *edit[1:]])
    for operator in sorted(edits_by_operator):
        yield f"operator/{operator}", edits_by_operator[operator]


def record_edits(program_count: int = 60) -> Items:
    yield "catalogue", [list(OPERATORS), list(CLASSIC)]
    programs = {task.id: task.program.code for task in sample_tasks(program_count, seed=9)}
    programs |= {f"{task.id}/reference": task.reference for task in sample_tasks(program_count // 3, seed=10)}
    yield from record_proposals(programs)


def record_syntax_edits(program_count: int = 10) -> Items:
    programs = {}
    for kind, (pattern, replacement) in SYNTAX_ERRORS.items():
        tasks = [task for task in sample_tasks(300, seed=11) if re.search(pattern, task.reference)]
        for task in tasks[:program_count]:
            programs[f"{kind}/{task.id}"] = re.sub(pattern, replacement, task.reference, count=1)
    yield from record_proposals(programs)


def record_example_edits() -> Items:
    """Yield the edits of each operator's documented examples, which reach the operators that tasks seldom need."""
    yield from record_proposals({code: code for operator in OPERATORS.values() for code, _ in operator.examples})


def record_injected_bugs(program_count: int = 12) -> Items:
    for name, options in {"single": {}, "triple": {"bugs": 3}, "typo": {"bugs": 2, "typos": 1.0}}.items():
        for index, task in enumerate(inject_bugs(program_count, seed=12, **options)):
            yield f"{name}/{index}", describe_task(task)


def write_programs(directory: str, count: int) -> None:
    """Write `count` correct programs with their visible tests alone, so that hidden tests are generated for them."""
    Path(directory).mkdir()
    for index, task in enumerate(sample_tasks(count, seed=13)):
        Path(directory, f"program{index}.py").write_text(task.reference)
        Path(directory, f"test_program{index}.py").write_text(task.tests)


def record_generated_tasks() -> Items:
    write_programs("programs", 8)
    for name, options in {"builtin": "--split test --target 30", "files": "--programs programs --target 16"}.items():
        run_command(f"generate {options} --seed 1 --out {name}.jsonl")
        for index, record in enumerate(read_json_lines(f"{name}.jsonl")):
            yield f"{name}/{index}", record
        yield f"{name}/index", json.loads(Path(f"{name}.index.json").read_text())
        yield f"{name}/version", load_dataset(f"{name}.jsonl").version


def record_hidden_tests() -> Items:
    write_programs("programs", 30)
    with Harness() as harness:
        for program in load_programs("programs", harness=harness):
            extended_program = add_hidden_tests(program, harness)
            yield program.name, [extended_program.tests, extended_program.hidden_tests]


def record_pdb_tasks() -> Items:
    write_programs("programs", 4)
    for name, options in {"single": "--augment properties", "multi": "--lines 2-4 --coverage-gate"}.items():
        run_command(f"generate --format pdb --programs programs --drafts 12 --per-count 2 {options} --out {name}.json")
        for index, record in enumerate(json.loads(Path(f"{name}.json").read_text())):
            yield f"{name}/{index}", record
        yield f"{name}/tests", read_json_lines(f"{name}.tests.jsonl")
        tasks = load_dataset("pdb", path=f"{name}.json", tests=f"{name}.tests.jsonl")
        yield f"{name}/version", tasks.version
        for task in tasks[:4]:
            scores = score_patch(task, f"unused = 1\n{task.reference}")
            yield f"{name}/scores/{task.id}", [scores.unit, scores.precision, scores.recall, scores.f1]


def record_project_tasks() -> Items:
    write_project("project")
    run_command("generate project --target 4 --seed 1 --out bugs.jsonl")
    for index, record in enumerate(read_json_lines("bugs.jsonl")):
        yield f"task/{index}", record
    tasks = load_dataset("bugs.jsonl")
    yield "version", tasks.version
    with gymnasium.make("BugForge/Debugger-v0", dataset=tasks[:1], max_steps=5) as env:
        yield from record_rollout("slots", env, select_first_slot, seed=0)
    yield from record_patch_rollouts("patch", list(tasks[:1]), lambda task: create_patch_replies(task)[1::2])


def record_evaluation_runs() -> Items:
    for dataset in ("builtin", "builtin-tdd", "write-test", "find-input"):
        yield f"version/{dataset}", load_dataset(dataset).version
    runs = {
        "slots": "--agent dqn --agent heuristic --agent random --limit 5 --max-runs 20",
        "patch": "--agent oracle --agent nothing --view patch --limit 2",
        "test-first": "--agent oracle --dataset builtin-tdd --limit 2",
    }
    for name, options in runs.items():
        run_command(f"eval {options} --split test --workers 1 --out {name}")
        config = json.loads(Path(name, "evaluation.json").read_text())
        yield f"{name}/config", {key: value for key, value in config.items() if key not in ("versions", "created")}
        for record in read_json_lines(f"{name}/episodes.jsonl"):
            yield f"{name}/{record['agent']}/{record['task']}", remove_durations(record)
        yield f"{name}/summary", remove_durations(json.loads(Path(name, "summary.json").read_text()))


def record_repairs(tasks: list[Task], max_runs: int, agent: str) -> Items:
    for task in tasks:
        repair = fix(task.program.code, task.tests, agent, seconds=UNREACHED_TIMEOUT_SECONDS, max_runs=max_runs)
        yield f"{agent}/{task.id}/patch", [repair.status, repair.diff, repair.passed, repair.total]
        yield f"{agent}/{task.id}/search", [repair.test_runs, repair.found_after, len(repair.rivals)]


def record_file_repairs() -> Items:
    yield from record_repairs(sample_tasks(14, seed=14), max_runs=300, agent="dqn")
    yield from record_repairs(sample_tasks(4, seed=15), max_runs=100, agent="heuristic")
    demo = REPOSITORY_ROOT / "examples/demo"
    for name in ("bowling.py", "test_bowling.py"):
        Path(name).write_bytes((demo / name).read_bytes())
    limits = f"--seconds {UNREACHED_TIMEOUT_SECONDS} --max-runs 200"
    yield "command", json.loads(run_command(f"fix bowling.py --tests test_bowling.py {limits} --json"))


def record_multiple_bug_repairs() -> Items:
    tasks = inject_bugs(5, seed=16, bugs=2) + inject_bugs(3, seed=17, bugs=2, typos=1.0)
    yield from record_repairs(tasks, max_runs=600, agent="dqn")


def record_project_repairs() -> Items:
    for name, replacements in PROJECT_BUGS.items():
        write_project(name, replacements)
        repair = fix_project(name, seconds=UNREACHED_TIMEOUT_SECONDS, timeout=30, max_runs=60)
        yield f"{name}/patch", [repair.status, repair.diff, repair.passed, repair.total, dict(repair.set_aside)]
        yield f"{name}/search", repair.test_runs


def record_quick_subset() -> Items:
    sections = {
        "slots": record_slot_rollouts(episode_count=3),
        "text": record_text_rollouts(task_count=1),
        "edits": record_edits(program_count=3),
        "syntax-edits": record_syntax_edits(program_count=1),
        "inject": record_injected_bugs(program_count=2),
        "fix": record_repairs(sample_tasks(2, seed=14), max_runs=60, agent="dqn"),
    }
    for section, items in sections.items():
        for name, value in items:
            if not name.startswith("operator/"):
                yield f"{section}/{name}", value


SECTIONS: dict[str, Callable[[], Items]] = {
    "slots": record_slot_rollouts,
    "widen": record_widened_rollouts,
    "dqn": record_dqn_rollouts,
    "encoder": record_encoder_rollouts,
    "text": record_text_rollouts,
    "edits": record_edits,
    "syntax-edits": record_syntax_edits,
    "example-edits": record_example_edits,
    "inject": record_injected_bugs,
    "generate": record_generated_tasks,
    "hidden-tests": record_hidden_tests,
    "pdb": record_pdb_tasks,
    "project-tasks": record_project_tasks,
    "eval": record_evaluation_runs,
    "fix": record_file_repairs,
    "fix-multiple": record_multiple_bug_repairs,
    "fix-project": record_project_repairs,
    "quick": record_quick_subset,
}
