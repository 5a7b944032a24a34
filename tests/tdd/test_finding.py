import pytest

from bugforge_env import DebuggerEnv, load_dataset
from bugforge_env.dataset import check_task
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.evaluation import evaluate, play_rounds, rescore
from bugforge_env.harness import is_contained

pytestmark = pytest.mark.skipif(not is_contained(), reason="needs the sandbox")
REFERENCE = "def larger(a, b):\n    return max(a, b)\n"
BUG = {
    "id": "larger",
    "description": "The larger of two numbers.",
    "buggy_code": "def larger(a, b):\n    return a\n",
    "correct_code": REFERENCE,
    "test_code": "assert larger(41, 42) == 42\n",
    "hidden_test_code": "assert larger(77, 76) == 77\n",
}
FAILING_TEST = "assert larger(1, 2) == 2\n"


@pytest.fixture
def load_task(write_records):
    return lambda **changes: load_dataset("find-input", path=write_records("bugs.jsonl", BUG | changes))[0]


@pytest.mark.parametrize("options", [{}, {"rollback": True}, {"feedback": "attempts"}])
def test_failing_test_and_then_a_patch_solve_the_task(load_task, start_episode, options):
    env, first_prompt = start_episode(load_task(), **options)
    assert "return a" in first_prompt and "The larger of" in first_prompt
    assert first_prompt.program.path == "test_solution.py"
    second_prompt, reward, terminated, _, _ = env.step(FAILING_TEST)
    assert (reward, terminated) == (1, False)
    assert (second_prompt.program.path, second_prompt.tests) == ("solution.py", FAILING_TEST)
    assert ("expected 2, got 1" in second_prompt) == ("feedback" not in options)
    assert FAILING_TEST in env.view.get_last_feedback()
    assert not any(secret in first_prompt + second_prompt for secret in ("max", "42", "77"))
    assert env.step(REFERENCE)[1:3] == (9, True)


@pytest.mark.parametrize(
    "reply",
    [
        REFERENCE,
        REFERENCE + FAILING_TEST,
        "assert larger(2, 1) == 2\n",
        "import os\n" + FAILING_TEST,
        "It is wrong.",
        3,
    ],
)
def test_reply_is_penalized_until_a_test_fails(load_task, start_episode, reply):
    env, _ = start_episode(load_task())
    prompt, reward, terminated, _, _ = env.step(reply)
    assert reward < 0 and not terminated and "Do not fix it yet" in prompt and "Attempt 1" in prompt
    assert env.episode.current.program.code == BUG["buggy_code"]
    assert [env.step(reply)[1] for reply in (FAILING_TEST, REFERENCE)] == [1, 9]


@pytest.mark.parametrize(
    ("test", "patch"),
    [
        (FAILING_TEST, "def larger(a, b):\n    return 2\n"),
        (FAILING_TEST, "def larger(a, b):\n    return b\n"),
        ("assert larger(1, 2) == 3\n", "def larger(a, b):\n    return 3 if a == 1 else max(a, b)\n"),
        ("assert larger(None, 2) == 2\n", "def larger(a, b):\n    return b if a is None else max(a, b)\n"),
    ],
    ids=["fails the tests", "fails the hidden tests", "a wrong result", "outside the domain"],
)
def test_patch_that_passes_only_the_agents_test_does_not_solve_the_task(load_task, start_episode, test, patch):
    env, _ = start_episode(load_task())
    env.step(test)
    _, _, terminated, _, info = env.step(patch)
    assert terminated and not info["is_success"]


def test_observations_do_not_depend_on_the_reference_or_the_tests(load_task, start_episode):
    other_fields = {"correct_code": "def larger(a, b):\n    return -b\n", "test_code": "assert larger(1, 5) == -5\n"}
    replies = ["assert larger(2, 1) == 2\n", FAILING_TEST, "def larger(a, b):\n    return -b\n", "def larger(a, b:\n"]
    trajectories = []
    for task in (load_task(), load_task(**other_fields, hidden_test_code=None)):
        env, prompt = start_episode(task)
        trajectories.append([prompt, *(repr(env.step(reply)) for reply in replies)])
    assert trajectories[0] == trajectories[1]


def test_patch_that_passes_part_of_the_agents_test_is_penalized(load_task, start_episode):
    env, _ = start_episode(load_task())
    env.step(FAILING_TEST + "assert larger(1, 3) == 3\n")
    assert env.step("def larger(a, b):\n    return 2\n")[1] < 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"description": ""}, "no description"),
        ({"correct_code": None}, "no correct code"),
        ({"buggy_code": REFERENCE + "pass\n"}, "do not expose"),
        ({"hidden_test_code": "assert larger(1, 2) == 1\n"}, "hidden tests"),
    ],
)
def test_invalid_task_is_reported_with_its_cause(load_task, harness, change, cause):
    with pytest.raises(InvalidTaskError, match=cause):
        check_task(load_task(**change), harness)


def test_other_goals_and_views_are_rejected(load_task, harness):
    with pytest.raises(InputError, match="takes repairs"):
        load_dataset("find-input", path="write-test")
    with pytest.raises(InputError, match="patch view"):
        DebuggerEnv([load_task()], harness=harness).reset()


def test_run_is_scored_and_cannot_be_continued_in_rounds(tmp_path, load_task, make_command_agent):
    agent = make_command_agent(f"file.write_text({FAILING_TEST!r} if file.name.startswith('test') else {REFERENCE!r})")
    run = evaluate(["oracle", "nothing", agent], [task := load_task()], out=tmp_path / "run")
    assert [record.solved for record in run.records.values()] == [True, False, True]
    assert not rescore(run.folder, tasks=[task]).changed
    with pytest.raises(InputError, match="rounds: a retry"):
        play_rounds(run.folder, 2, tasks=[task])
