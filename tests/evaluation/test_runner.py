import json
from dataclasses import replace

import pytest

from bugforge_env import Program, Task, load_dataset
from bugforge_env.agents import HeuristicAgent, RandomAgent
from bugforge_env.errors import AgentError, HarnessError, InputError
from bugforge_env.evaluation import evaluate, load_run, resume


@pytest.fixture(scope="module")
def run(tasks, tmp_path_factory):
    return evaluate(["heuristic", "random"], tasks, max_runs=60, out=tmp_path_factory.mktemp("run"))


def test_scores_distinguish_visible_tests_from_hidden_tests(run):
    scores = run.summary.agents["heuristic"].overall
    assert run.summary.budgets == (1, 5, 15, 60)
    assert (scores.fixed_within[60].value, scores.solved_within[60].value) == (2 / 3, 1 / 3)
    assert (scores.solved_of_tasks.value, scores.solved_of_fixes.value) == (1 / 3, 1 / 2)
    assert scores.median_runs.value == run.records["heuristic", "solved"].test_runs
    assert scores.mean_seconds.n == 2


def test_tasks_with_multiple_bugs_form_one_group(run):
    groups = run.summary.agents["random"].by_bug_type
    assert {name: scores.tasks for name, scores in groups.items()} == {"operator": 2, "several bugs": 1}
    assert groups["several bugs"].median_runs is None


def test_repair_report_has_one_table_per_bug_type_only_on_request(run):
    overall, by_bug_type = run.evaluator.build_tables(run.summary)
    assert overall.footnote.startswith("2 tasks have hidden tests")
    assert by_bug_type.title == "fixed within 15 runs, by bug type"
    titles = [table.title for table in run.evaluator.build_tables(run.summary, by_bug_type=True)]
    assert titles == ["all tasks", "operator (2)", "several bugs (1)"]


def test_invalid_tasks_are_listed_with_their_cause(run):
    assert (run.summary.tasks, run.status.complete) == (3, True)
    assert "already passes" in run.summary.invalid["passing"]
    assert "correct code fails" in run.summary.invalid["bad reference"]


def test_run_directory_contains_episodes_summary_and_plot(run):
    record = load_run(run.folder).records["heuristic", "solved"]
    assert len(record.actions) == record.test_runs
    assert (record.steps[-1].reward, record.steps[-1].passed, record.steps[-1].edit.line) == (10, 2, 2)
    assert "-    return a - b\n+    return a + b\n" in record.diff
    assert json.loads((run.folder / "summary.json").read_text())["agents"].keys() == {"heuristic", "random"}
    assert (run.folder / "fixed.png").read_bytes().startswith(b"\x89PNG")
    assert run.config.versions.keys() >= {"python", "bugforge"}


@pytest.mark.usefixtures("skip_plot")
def test_results_depend_on_seed_but_not_on_task_order_or_workers(tmp_path, dump_records):
    tasks = list(load_dataset("builtin", "test")[:2])

    def evaluate_records(name, tasks, **options):
        return dump_records(evaluate("random", tasks, max_runs=5, out=tmp_path / name, **options))

    expected = evaluate_records("serial", tasks)
    assert evaluate_records("parallel", tasks[::-1], workers=2) == expected
    assert evaluate_records("other seed", tasks, seed=1) != expected


@pytest.mark.usefixtures("skip_plot")
def test_random_agent_samples_from_all_edits_of_a_long_program(tmp_path):
    code = "def f(a, b):\n" + "".join(f"    a = a * {n} + b\n" for n in range(2, 20)) + "    return a\n"
    run = evaluate("random", [Task("long", Program(code), "assert f(1, 2) == 'no'")], max_runs=5, out=tmp_path)
    assert max(run.records["random", "long"].actions) >= 128


@pytest.mark.usefixtures("skip_plot")
def test_bug_count_filter_applies_before_limit(tmp_path):
    run = evaluate("heuristic", split="test", bugs=2, limit=3, max_runs=1, out=tmp_path)
    assert [len(record.bug_types) for record in run.records.values()] == [2, 2, 2]


@pytest.mark.usefixtures("skip_plot")
@pytest.mark.parametrize("error_type", [AgentError, HarnessError])
def test_episode_with_an_error_is_unscored_and_retried_on_resume(tasks, tmp_path, dump_records, error_type):
    seeds = []

    class FlakyAgent(HeuristicAgent):
        def start(self, seed):
            seeds.append(seed)
            if len(seeds) == 1:
                raise error_type("the model is down")

    run = evaluate([FlakyAgent(), "random"], tasks[:2], out=tmp_path / "flaky")
    assert [(error.task, error.cause) for error in run.status.errors] == [("solved", "the model is down")]
    assert [agent.overall.tasks for agent in run.summary.agents.values()] == [1, 1]
    with pytest.raises(InputError, match="FlakyAgent was given as an object"):
        resume(run.folder, tasks=tasks[:2])
    run = resume(run.folder, agents=[FlakyAgent()], tasks=tasks[:2])
    assert (run.status.complete, len(seeds)) == (True, 3)
    assert dump_records(run) == dump_records(evaluate([FlakyAgent(), "random"], tasks[:2], out=tmp_path / "error-free"))


@pytest.mark.usefixtures("skip_plot")
def test_fix_that_exceeds_only_the_reduced_limits_counts_as_solved(tmp_path):
    code = "def f(n):\n    total = 1\n    for i in range(n):\n        total += i\n    return total\n"
    reference = "def f(n):\n    return n * (n - 1) // 2\n"
    task = Task("slow", Program(code), "assert f(20) == 190\nassert f(5000) == 12497500\n", reference=reference)
    record = evaluate("heuristic", [task], out=tmp_path).records["heuristic", "slow"]
    assert record.solved
    assert max(step.passed for step in record.steps) == 1


def test_agent_and_task_names_may_contain_any_character(tasks, tmp_path):
    name = "_$\\frac{$ ../漢\udc80"
    evaluate({name: RandomAgent()}, [replace(tasks[0], id=name, bug_types=(name,))], max_runs=1, out=tmp_path)
    assert load_run(tmp_path).summary.agents[name].by_bug_type[name].tasks == 1
    assert (tmp_path / "fixed.png").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agents": []}, "at least one agent"),
        ({"agents": ["random", "random"]}, "given twice"),
        ({"agents": "nobody"}, "neither an agent"),
        ({"max_runs": 0}, "max_runs"),
        ({"seconds": float("nan")}, "seconds"),
        ({"workers": 0}, "workers"),
        ({"bugs": 9}, "no task labelled with 9 bug"),
        ({"view": "sideways"}, "unknown view"),
        ({"view": "patch"}, "requires an agent that writes text"),
        ({"encoder": "codebert"}, "no agent uses the encoder"),
        ({"dataset": "builtin", "options": {"colour": 1}}, "colour"),
    ],
)
def test_invalid_option_creates_no_directory(tasks, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(**{"agents": "random", "dataset": tasks, **options}, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_duplicate_task_ids_are_rejected(tasks, tmp_path):
    with pytest.raises(InputError, match="2 tasks with the id 'solved'"):
        evaluate("random", [tasks[0]] * 2, out=tmp_path)
