from bugforge_env.dataset import CorrectProgram, without_duplicates
from bugforge_env.task import Program, Task


def make_task(reference, tests, hidden_tests=None):
    return Task("task", Program("broken ("), tests, hidden_tests, reference)


def list_kept_names(programs, tasks, harness):
    return [program.name for program in without_duplicates(programs, tasks, harness)]


def make_one_line_program(name, parameters, expression, tests):
    return CorrectProgram(name, f"def {name}({parameters}):\n    return {expression}\n", tests)


def test_program_equal_to_a_reference_up_to_renaming_is_removed(harness):
    tasks = [make_task("def first(items: list):\n    'The first.'\n    return items[0]\n", "assert False")]
    programs = [
        make_one_line_program("head", "xs", "xs[0]", "assert head([1])"),
        make_one_line_program("second", "xs", "xs[1]", "assert 1"),
    ]
    assert list_kept_names(programs, tasks, harness) == ["second"]


def test_other_solution_is_removed_when_tests_call_a_method_with_keywords(harness):
    cases = "".join(f"    assert candidate(step={n}, start=9) == {9 - n}\n" for n in range(4))
    reference = "class Solution:\n    def back(self, start, step):\n        return start - step\n"
    tasks = [make_task(reference, f"def check(candidate):\n{cases}\ncheck(Solution().back)")]
    method = "class Solution:\n    def less(self, a, b):\n        return self.less(a, b - 1) - 1 if b else a\n"
    programs = [
        make_one_line_program("minus", "a, b", "-b + a", "assert minus(1, 1) == 0"),
        CorrectProgram("less", method, "def check(f):\n    assert f(1, 1) == 0\ncheck(Solution().less)"),
        make_one_line_program("plus", "a, b", "b + a", "assert plus(1, 1) == 2"),
        make_one_line_program("unary", "a", "a", "assert unary(1) == 1"),
        CorrectProgram("endless", "def endless(a, b):\n    while a: pass\n", "assert not endless(0, 0)"),
    ]
    assert list_kept_names(programs, tasks, harness) == ["plus", "unary", "endless"]


def test_program_that_passes_a_trivial_suite_by_chance_is_kept(harness):
    reference, tests = "def even(n):\n    return n % 2 == 0\n", "assert even(4) == True\nassert even(3) == False"
    programs = [
        make_one_line_program("equivalent", "n", "not n & 1", "assert equivalent(6)"),
        make_one_line_program("large", "n", "n > 3", "assert large(5)"),
    ]
    assert list_kept_names(programs, [make_task(reference, tests)], harness) == ["large"]
    assert list_kept_names(programs, [make_task(reference, tests, "assert even(2)")], harness) == ["large"]


def test_duplicate_is_removed_when_tests_use_a_helper_of_the_reference(harness):
    reference = "def encode(n):\n    return n + 7\n\ndef decode(n):\n    return n - 7\n"
    tests = "def check(candidate):\n    for n in range(5):\n        assert candidate(encode(n)) == n\ncheck(decode)"
    programs = [
        make_one_line_program("encode", "n", "-7 + n", "assert encode(7) == 0"),
        make_one_line_program("same", "n", "n", "assert same(1)"),
    ]
    assert list_kept_names(programs, [make_task(reference, tests, "assert decode(7) == 0")], harness) == ["same"]
