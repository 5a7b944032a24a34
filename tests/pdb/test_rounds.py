import json

import pytest

from bugforge_env.agents import AGENTS
from bugforge_env.agents.llm import ScriptedAgent
from bugforge_env.errors import AgentError, InputError
from bugforge_env.scoring.score_files import read_scores

# The task id of each prompt in three rounds, and the number of failed attempts that the prompt shows.
EXPECTED_PROMPTS = [
    ("7_0", 0),
    ("7_1", 0),
    ("BigCodeBench/1_0", 0),
    ("7_1", 1),
    ("BigCodeBench/1_0", 1),
    ("BigCodeBench/1_0", 2),
]


class FakeModel:
    """Solves 7_0 in round 1, solves 7_1 once its prompt shows a failed attempt, and never solves the third task."""

    def __init__(self, bug_records):
        self._bug_records = bug_records
        self.prompts = []
        self.failing_prompt_index, self.error_type = None, AgentError

    def __call__(self, prompt):
        record = next(record for record in self._bug_records if record["buggy_code"] == prompt.program.code)
        if len(self.prompts) == self.failing_prompt_index:
            raise self.error_type("the model is down")
        self.prompts.append((record["task_id"], prompt.count("+guess = 1")))
        is_solvable = record["task_id"] == "7_0" or self.prompts[-1] == ("7_1", 1)
        return record["gt_solution"] if is_solvable else record["buggy_code"] + "\nguess = 1\n"


@pytest.fixture
def model(pdb_data, monkeypatch):
    model = FakeModel(pdb_data.livecodebench_bugs + pdb_data.bigcodebench_bugs)
    monkeypatch.setitem(AGENTS, "fake", lambda: ScriptedAgent(model))
    return model


@pytest.fixture
def start_evaluation(model, pdb_data, run_command, tmp_path, monkeypatch):
    # Every round would render a plot, which takes longer than its episodes.
    monkeypatch.setattr("bugforge_env.evaluation.task_kinds.TaskKindEvaluator.draw_plot", lambda *_: b"")
    loader_options = [
        f"--option={key}={json.dumps(list(map(str, paths)))}"
        for key, paths in (("path", pdb_data.bug_paths), ("tests", pdb_data.test_paths))
    ]
    arguments = ("--agent", "fake", "--dataset", "pdb", *loader_options, "--max-runs", 1, "--out", tmp_path / "run")
    return lambda *options: run_command("eval", *arguments, *options)


def test_later_rounds_retry_only_unsolved_tasks_and_show_failed_attempts(
    model, start_evaluation, run_command, pdb_data, tmp_path
):
    output = start_evaluation("--rounds", 3).stdout
    assert model.prompts == EXPECTED_PROMPTS
    assert "round 1, fake: played 3, solved 1 of 3; unit=0.333 prec=0.333 rec=0.333 f1=0.333 (n=3)" in output
    assert "round 3, fake: played 1, solved 2 of 3; unit=0.667" in output
    results_path = tmp_path / "run" / "pdb" / "fake_on_pdb_round_2.json"
    scores_by_task = read_scores(results_path.with_name("fake_on_pdb_round_2_scores.json"))
    f1_by_task = {task_id: scores.f1 for task_id, scores in scores_by_task.items()}
    assert f1_by_task == {"7_0": 1, "7_1": 1, "BigCodeBench/1_0": 0}
    assert "union: unit=0.667 prec=0.667" in run_command("score", results_path, "--tests", *pdb_data.test_paths).stdout
    assert "round 3, fake: played 1, solved 2" in run_command("eval", "--rescore", tmp_path / "run").stdout
    assert "round 1 of 3" in run_command("eval", "--status", tmp_path / "run").stdout
    assert model.prompts == EXPECTED_PROMPTS


def test_rounds_continue_from_a_saved_first_round(model, start_evaluation, run_command, tmp_path):
    assert "unit=0.333" in start_evaluation().stdout
    report = json.loads(run_command("eval", "--resume", tmp_path / "run", "--rounds", 3, "--json").stdout)
    assert [(result["played"], result["solved"]) for result in report["rounds"]] == [(3, 1), (2, 2), (1, 2)]
    assert model.prompts == EXPECTED_PROMPTS
    with pytest.raises(InputError, match="--rounds"):
        run_command("eval", "--rescore", tmp_path / "run", "--rounds", 4)


@pytest.mark.parametrize(
    ("prompt_index", "error_type"), [(1, KeyboardInterrupt), (4, KeyboardInterrupt), (4, AgentError)]
)
def test_interrupted_rounds_resume_to_the_same_result(
    model, start_evaluation, run_command, tmp_path, prompt_index, error_type
):
    model.failing_prompt_index, model.error_type = prompt_index, error_type
    assert start_evaluation("--rounds", 3).exit_code != 0
    model.failing_prompt_index = None
    assert "round 3, fake: played 1, solved 2 of 3" in run_command("eval", "--resume", tmp_path / "run").stdout
    assert model.prompts == EXPECTED_PROMPTS


def test_each_agent_retries_only_its_own_unsolved_tasks(start_evaluation):
    report = json.loads(start_evaluation("--agent", "oracle", "--view", "patch", "--rounds", 2, "--json").stdout)
    episode_counts = {(result["agent"], result["round"]): result["played"] for result in report["rounds"]}
    assert episode_counts == {("fake", 1): 3, ("oracle", 1): 3, ("fake", 2): 2, ("oracle", 2): 0}
