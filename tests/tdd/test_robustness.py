import csv
import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bugforge_env import load_dataset
from bugforge_env.agents import ScriptedAgent
from bugforge_env.cli import app
from bugforge_env.dataset import check_task
from bugforge_env.errors import InputError
from bugforge_env.evaluation import evaluate, load_run, rescore
from bugforge_env.harness import is_contained

pytestmark = pytest.mark.skipif(not is_contained(), reason="needs the sandbox")
VAGUE_VARIANT = "paper_2.lexical_vagueness__lv"
EXTRA_CHECK_SOURCE = (
    "def __extra__(candidate):\n    assert candidate([-4]) == [-8]\n"
    "__first = check\ndef check(candidate):\n    __first(candidate)\n    __extra__(candidate)"
)


def make_mbpp_record(number, **variants):
    tests = "assert after(1) == 2\nassert abs(after(987)) == 988"
    return {"task_id": number, "original": "Add one.", "entry_point": "", "test_cases": tests, "paper_1": variants}


@pytest.fixture
def llmeval_path(write_records, humaneval_record):
    variants = {"paper_1": {"incomplete": ""}, "paper_2": {"lexical_vagueness__lv": 'def grow(xs):\n    """More."""'}}
    record = (
        humaneval_record
        | variants
        | {"original": humaneval_record["prompt"], "test_cases": humaneval_record["test"] + EXTRA_CHECK_SOURCE}
    )
    return write_records("humaneval.json", [record])


def test_variants_are_tasks_of_one_problem(llmeval_path, start_episode, harness):
    tasks = load_dataset("llmeval", path=llmeval_path)
    assert [(task.problem, task.variant) for task in tasks] == [
        ("HumanEval/900", "original"),
        ("HumanEval/900", VAGUE_VARIANT),
    ]
    check_task(tasks[1], harness)
    env, prompt = start_episode(tasks[1])
    assert "def grow" in prompt and "assert" not in prompt and "doubled" not in prompt
    prompt, _, terminated, _, info = env.step("def grow(xs):\n    return []\n")
    assert (terminated, info["passed"], info["total"]) == (True, 1, 5) and "assert" not in prompt


@pytest.mark.parametrize(
    ("code", "is_solved"),
    [
        ("def grow(xs: List[int]):\n    return [twice(x) for x in xs]\n", True),
        ("def doubled(xs):\n    return [2 * x for x in xs]\n", True),
        ("def doubled(x):\n    return 2 * x\ndef grow(xs):\n    return list(map(doubled, xs))\n", True),
        (
            "def f(xs):\n    return list(map(g, xs))\ndef g(x):\n    return 2 * x\ndef show():\n    print(f([1]))\n",
            True,
        ),
        ("class Solution:\n    def f(self, xs):\n        return [2 * x for x in xs]\n", True),
        ("f = lambda xs: [2 * x for x in xs]\n", True),
        ("def grow(xs):\n    return xs\ndef other(xs):\n    return [2 * x for x in xs]\n", False),
    ],
)
def test_correct_answer_passes_under_any_function_name(llmeval_path, start_episode, code, is_solved):
    env, _ = start_episode(load_dataset("llmeval", path=llmeval_path)[1])
    assert env.step(f"Here:\n```python\n{code}```")[4]["is_success"] == is_solved


def test_run_writes_llmeval_files_and_computes_the_drop_on_paired_problems(write_records, tmp_path):
    path = write_records(
        "mbpp.json",
        [
            make_mbpp_record(1, ambiguous="Change it.", incomplete="Add."),
            make_mbpp_record(2),
            make_mbpp_record(3, ambiguous="No."),
        ],
    )
    literal_agent = ScriptedAgent(lambda prompt: f"def f(n):\n    return n + {'1' if 'Add' in prompt else '0'}\n")
    agents = {"=1+1": literal_agent, "nothing": "nothing"}
    options = {"path": path, "variants": "paper_1.ambiguous"}
    run = evaluate(agents, "llmeval", options=options, limit=2, out=tmp_path / "run")
    scores = run.summary.agents["=1+1"].by_variant["paper_1.ambiguous"]
    assert (scores.drop.value, scores.drop.n, scores.original_pass_at_1.n) == (1, 1, 1)
    first, second = json.loads((run.folder / "1-1__mbpp.json").read_text())
    assert (first["task_id"], list(second["variants"])) == (1, ["original"])
    failed_variant = first["variants"]["paper_1.ambiguous"]
    assert "Change it." in failed_variant.pop("PromptUsed")
    code = "def f(n):\n    return n + 0\n"
    verdict = {"n_Tests": 2, "Tests_Passed": 0, "Pass@1": False, "Eval_Status": "OK"}
    assert failed_variant == {"GeneratedCode": code, "GeneratedResponse": code, **verdict}
    assert list(csv.reader((run.folder / "1-1__mbpp__summary.csv").read_text().splitlines())) == [
        ["Model", "Benchmark", "Variant", "Samples", "Pass@1", "SuccessExecRate"],
        ["'=1+1", "mbpp", "original", "2", "1.0", "1.0"],
        ["'=1+1", "mbpp", "paper_1.ambiguous", "1", "0.0", "1.0"],
    ]
    assert (run.folder / "nothing__mbpp.json").exists() and run.plot_path.read_bytes().startswith(b"\x89PNG")
    assert rescore(run.folder).changed == []


def test_execution_status_names_the_kind_of_failure(write_records, tmp_path):
    replies = {
        "NO_CODE": "I cannot.",
        "LOAD_ERROR": "```python\ndef f(n):\n    return (\n```",
        "NO_FUNCTION": "x = 1",
        "RUNTIME_ERROR": "def f():\n    pass\n",
        "TIMEOUT": "import time\ndef f(n):\n    time.sleep(600)\n    return n + 1\n",
    }
    agents = {status: ScriptedAgent(lambda _, reply=reply: reply) for status, reply in replies.items()}
    run = evaluate(
        agents,
        "llmeval",
        options={"path": write_records("mbpp.json", make_mbpp_record(1))},
        timeout=0.5,
        out=tmp_path / "run",
    )
    assert [record.execution for record in run.records.values()] == list(replies)


def test_command_agent_cannot_read_the_tests(llmeval_path, make_command_agent, tmp_path):
    agent = make_command_agent(
        "assert sorted(map(str, pathlib.Path().iterdir())) == ['INSTRUCTIONS.md', 'solution.py']\n"
        "file.write_text('def f(xs):\\n    return [2 * x for x in xs]\\n')"
    )
    arguments = ["--dataset", "llmeval", "--option", f"path={llmeval_path}", "--variants", "paper_2", "--timeout", "5"]
    result = CliRunner().invoke(app, ["eval", "--agent", agent, *arguments, "--retries", "0", "--out", f"{tmp_path}/r"])
    assert result.exit_code == 0 and "points lost" in result.stdout
    assert [record.solved for record in load_run(tmp_path / "r").records.values()] == [True, True]


def test_references_and_tests_are_joined_from_the_sources(write_records, humaneval_record, harness):
    comm_record = {
        "name": "HumanEval/900",
        "prompt": humaneval_record["prompt"],
        "prompt1a": "def candidate(xs): ...",
        "prompt1c": "",
    }
    tasks = load_dataset(
        "humanevalcomm",
        path=write_records("comm.jsonl", comm_record),
        tests=write_records("he.jsonl", humaneval_record),
    )
    source = {"task_id": 1, "code": "def after(n):\n    return n + 1", "test_list": ["assert after(1) == 2"]}
    [joined] = load_dataset(
        "llmeval", path=write_records("mbpp.json", make_mbpp_record(1)), solutions=write_records("mbpp.jsonl", source)
    )
    assert [task.variant for task in tasks] == ["original", "paper_3.ambiguous"] and joined.reference
    for task in (*tasks, joined):
        check_task(task, harness)


def test_invalid_input_raises_an_error_that_names_the_cause(llmeval_path, write_records, humaneval_record):
    with pytest.raises(InputError, match="unknown variant 'paper_9': choose from original"):
        load_dataset("llmeval", path=llmeval_path, variants="paper_9")
    with pytest.raises(InputError, match="field original: is missing"):
        load_dataset("llmeval", path=write_records("he.jsonl", humaneval_record))
    Path(llmeval_path).write_text(Path(llmeval_path).read_text()[:90])
    with pytest.raises(InputError, match="ends in the middle of a record"):
        load_dataset("llmeval", path=llmeval_path)
