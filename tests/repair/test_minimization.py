"""Splitting patches into edits, and removing the edits that are not needed."""

from random import Random

from bugforge_env.fix_actions import Edit
from bugforge_env.repair.budget import SearchBudget
from bugforge_env.repair.minimization import FileEdit, apply_edits, minimize_edits, remove_edit, select_file_edits
from bugforge_env.repair.patch_splitting import split_patch


def test_minimization_keeps_exactly_the_needed_edits_of_several_files():
    rng, original_lines = Random(0), [f"line_{index} = 0\n" for index in range(4)]
    original_code, paths = "".join(original_lines), ("a.py", "b.py")
    for _ in range(100):
        sites = rng.sample([(path, index) for path in paths for index in range(4)], rng.randint(1, 6))
        needed_sites = rng.sample(sites, rng.randint(1, len(sites)))
        files, edits = {path: original_lines.copy() for path in paths}, []
        for path, index in sites:
            start, old, new = len("".join(files[path][:index])), original_lines[index], f"changed_{index} = 1\n"
            edits.append(FileEdit(path, Edit("", "", index + 1, start, start + len(old), old, new)))
            files[path][index] = new

        def find_changed_sites(subset):
            codes = {path: apply_edits(select_file_edits(subset, path), original_code) for path in paths}
            return {(path, index) for path in paths for index in range(4) if f"changed_{index} = 1\n" in codes[path]}

        def passes_tests(subset, needed_sites=needed_sites):
            return find_changed_sites(subset).issuperset(needed_sites)

        minimized = minimize_edits(tuple(edits), passes_tests, SearchBudget())
        assert (find_changed_sites(minimized), len(minimized)) == (set(needed_sites), len(needed_sites))


def test_minimization_keeps_the_patch_if_the_budget_is_exhausted():
    edits = tuple(FileEdit("a.py", edit) for edit in split_patch("a\nb\n", "c\nd\n"))
    assert len(minimize_edits(edits, lambda _: True, SearchBudget())) == 1
    assert minimize_edits(edits, lambda _: True, SearchBudget(should_stop=lambda: True)) == edits


def test_removing_an_edit_adjusts_the_offsets_of_the_others():
    rng = Random(0)
    for _ in range(200):
        current_lines, edits = [f"w{n}\n" for n in range(5)], []
        original = current_lines.copy()
        edited_indices = rng.sample(range(5), 3)
        for line_index in edited_indices:
            prefix, new = "".join(current_lines[:line_index]), "new\n" * rng.randint(1, 3)
            start, old = len(prefix), current_lines[line_index]
            edits.append(Edit("", "", prefix.count("\n") + 1, start, start + len(old), old, new))
            current_lines[line_index] = new
        index = rng.randrange(3)
        current_lines[edited_indices[index]] = original[edited_indices[index]]
        code = "".join(original)
        for edit in remove_edit(edits, index):
            assert code[: edit.start].count("\n") + 1 == edit.line
            code = edit.apply(code)
        assert code == "".join(current_lines)


def test_split_edits_reproduce_the_patch():
    rng, lines = Random(0), ["a\n", "b\n", "c\n", "d\n", "\n", "# e\n", "# f\n"]
    for _ in range(500):
        old, new = ("".join(rng.choices(lines, k=rng.randrange(9))) + rng.choice(["", "z"]) for _ in range(2))
        code = old
        for edit in split_patch(old, new):
            assert (code[edit.start : edit.end], code[: edit.start].count("\n") + 1) == (edit.old, edit.line)
            code = apply_edits([edit], code)
        assert code == new


def test_minimization_tests_no_subset_twice():
    edits, subsets = tuple(FileEdit("a.py", edit) for edit in split_patch("a\nb\nc\n", "d\ne\nf\n")), []
    assert minimize_edits(edits, subsets.append, SearchBudget()) == edits
    assert len(subsets) == len(set(subsets)) == 6


def test_fallback_budget_limits_ranking_only_after_it_starts(monkeypatch):
    now = 0
    monkeypatch.setattr("bugforge_env.repair.budget.monotonic", lambda: now)
    budget = SearchBudget(seconds=10).make_fallback_budget()
    now = 1000
    budget.start_ranking()
    now = 1059
    assert budget.allows_ranking
    now = 1061
    assert not budget.allows_ranking
