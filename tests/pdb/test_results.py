import json

import pytest

from bugforge_env.errors import InputError
from bugforge_env.evaluation import select_hard_tasks
from bugforge_env.scoring import Scores


def make_results(records, solution_key):
    return [record | {"debug_results": {"solution": record.get(solution_key)}} for record in records]


def test_score_command_prints_each_set_and_their_union(pdb_data, run_command):
    invalid_records = [
        pdb_data.make_bug_record("8_0", "x", "y"),
        pdb_data.make_bug_record(
            "7_5",
            pdb_data.livecodebench_bugs[0]["gt_solution"],
            pdb_data.livecodebench_bugs[0]["gt_solution"] + "\nx = 1",
        ),
    ]
    first_path = pdb_data.write_records(
        "one.json",
        make_results(pdb_data.livecodebench_bugs[:1] + invalid_records, "gt_solution")
        + make_results(pdb_data.livecodebench_bugs[1:], "absent"),
    )
    second_path = pdb_data.write_records("two.json", make_results(pdb_data.bigcodebench_bugs, "gt_solution"))
    result = run_command("score", first_path, second_path, "--tests", *pdb_data.test_paths)
    assert result.stdout.splitlines() == [
        f"{first_path}: unit=0.500 prec=0.500 rec=0.500 f1=0.500 (n=2)",
        f"{second_path}: unit=1.000 prec=1.000 rec=1.000 f1=1.000 (n=1)",
        "union: unit=0.667 prec=0.667 rec=0.667 f1=0.667 (n=3)",
    ]
    assert "8_0: the test files hold no tests" in result.stderr and "7_5: the buggy code already" in result.stderr
    options = ("--json", "--tests", pdb_data.test_paths[0], "--tests", pdb_data.test_paths[1], first_path, second_path)
    for extra_options, expected_tolerances in [((), [2, 1]), (("--tolerance", 0), [0, 0])]:
        scored_sets = json.loads(run_command("score", *options, *extra_options).stdout)["sets"]
        assert [scored_set["tolerance"] for scored_set in scored_sets.values()] == expected_tolerances


def test_score_command_rejects_records_without_patches(pdb_data, run_command):
    with pytest.raises(InputError, match=r"lcb\.json, line 1, field debug_results: is missing"):
        run_command("score", pdb_data.bug_paths[0], "--tests", *pdb_data.test_paths)


def test_task_is_hard_when_fewer_runs_than_the_threshold_score_perfectly():
    perfect, imprecise, failed = Scores(1, 1, 1, 1), Scores(1, 0.5, 1, 0.67), Scores(0, 1, 1, 1)
    runs = [
        {"easy": perfect, "mixed": perfect, "hard": imprecise},
        {"easy": perfect, "mixed": imprecise, "hard": failed},
    ]
    assert [sorted(select_hard_tasks(runs, threshold)) for threshold in (1, 2, 3)] == [
        ["hard"],
        ["hard", "mixed"],
        ["easy", "hard", "mixed"],
    ]


def test_hard_subset_copies_records_unchanged(pdb_data, run_command, tmp_path):
    correct_path = pdb_data.write_records("good.json", make_results(pdb_data.livecodebench_bugs, "gt_solution"))
    half_correct_path = pdb_data.write_records(
        "half.json",
        make_results(pdb_data.livecodebench_bugs[:1], "gt_solution")
        + make_results(pdb_data.livecodebench_bugs[1:], "buggy_code"),
    )
    run_command(
        "score", correct_path, half_correct_path, "--tests", pdb_data.test_paths[0], "--out", tmp_path / "scores"
    )
    score_paths, output_path = sorted((tmp_path / "scores").iterdir()), tmp_path / "hard.json"
    options = ("--path", pdb_data.bug_paths[0], "--fewer-than", 2, "--out", output_path)
    assert "Wrote 1 of 2" in run_command("datasets", "hard", *score_paths, *options).output
    assert json.loads(output_path.read_text()) == pdb_data.livecodebench_bugs[1:]
    with pytest.raises(InputError, match="Unit score: is missing"):
        run_command("datasets", "hard", correct_path, *options)
