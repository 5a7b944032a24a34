import textwrap

import pytest

from bugforge_env.agents import AGENTS, ScriptedAgent
from bugforge_env.agents.dqn.agent import DEFAULT_POLICY_DIRECTORY
from bugforge_env.agents.registry import PREFIXES
from bugforge_env.errors import AgentError
from bugforge_env.patches import format_code_block
from bugforge_env.ui.catalog import Catalog
from bugforge_env.ui.gallery import GALLERY_EXAMPLES

BUGGY_CODE = "def add(a, b):\n    return a - b\n"
TESTS = "assert add(1, 2) == 3\nassert add(5, 0) == 5\nassert add(3, 3) == 6\n"
SUCCESS_MESSAGE = "Found a fix that passes your 3 tests"
EXPECTED_REPLACEMENTS = {
    "Binary search": {"while low < high": "while low <= high"},
    "Off by one": {"len(values) - window": "len(values) - window + 1"},
    "Endless loop": {">= 0": "> 0"},
    "Doctests": {"400 != 0": "400 == 0"},
    "Two bugs": {"price + quantity": "price * quantity", "> 50": ">= 50"},
    "Too few tests": {"> 60": ">= 60"},
}


@pytest.fixture
def page(open_page):
    return open_page("fix")


@pytest.mark.parametrize("agent", ["DQN", "Heuristic"])
@pytest.mark.parametrize("example", GALLERY_EXAMPLES, ids=lambda example: example.title)
def test_gallery_example_gets_the_correct_fix(page, example, agent):
    page.set_widget("example-0", example.title)
    assert "Found a fix that passes your" in page.submit_fix(agent=agent)
    expected_code = example.code
    for old, new in EXPECTED_REPLACEMENTS[example.title].items():
        expected_code = expected_code.replace(old, new)
    assert page.state.search.pasted.restore(page.state.search.repair.code) == expected_code


def test_result_shows_edits_tests_downloads_and_staleness(page):
    text = page.submit_fix(BUGGY_CODE, TESTS)
    for part in (
        SUCCESS_MESSAGE,
        "line 2: - became +",
        "expected 3, got -1",
        "1 of 3 passed",
        "Suspicious lines",
        "3/3+10",
    ):
        assert part in text
    assert "correct" not in text
    assert [button.label for button in page.app.download_button] == ["Download the file", "Download the patch"]
    page.state.code.load_text("x = 1")
    page.app.run()
    assert "The editors have changed" in page.text


def test_alternative_patches_are_shown(page):
    page.set_widget("example-0", "Too few tests")
    assert "your tests too" in page.submit_fix()
    assert "line 3: 60 became 59" in page.text


def test_distinguishing_input_is_shown_as_plain_text(page):
    markup = "<img src=x> **bold**"
    text = page.submit_fix("def f(text, a):\n    return a - 2\n", f"assert f({markup!r}, 2) == 4")
    call, result, alternatives = page.state.search.repair.disagreements[0]
    assert f"What should {call} give? {result} with this fix {alternatives[0][1]} with line 2" in text
    assert "<img" in call and "img" not in page.tags


def test_unrepaired_syntax_error_is_reported(page):
    page.set_widget("max-runs", 2)
    text = page.submit_fix("def add(a, b)\n    return None\n", "assert add(1, 2) == 'never'")
    assert "The code does not load" in text and "line 1: SyntaxError: expected ':'" in text


def test_failed_search_shows_failing_tests_and_suspicious_lines(page):
    page.set_widget("max-runs", 3)
    text = page.submit_fix(
        "def f(x):\n    if x:\n        return 1\n    return 2\n", "assert f(0) == 2\nassert f(1) == 'one'"
    )
    for part in (
        "No fix found",
        "fails 1 of your 2",
        "limit on test runs was reached",
        "Look at line 3: return 1",
        "expected 'one'",
    ):
        assert part in text
    assert not page.app.download_button


@pytest.mark.parametrize(
    ("code", "tests", "expected_message"),
    [
        ("", "", "The code is empty"),
        (BUGGY_CODE, " \n", "There are no tests"),
        ("def add(a, b)\n    return a - b\n", TESTS, SUCCESS_MESSAGE),
        ("def add(a, b)\n    return a - b\n" + TESTS, "", SUCCESS_MESSAGE),
        (BUGGY_CODE, "assert add(1,", "The tests do not parse"),
        (BUGGY_CODE.replace("-", "+"), TESTS, "The code already passes your 3 tests"),
        (
            BUGGY_CODE,
            TESTS.replace("add", "adds"),
            "The tests use adds, which the code does not define. Did you mean add?",
        ),
        (BUGGY_CODE, "from sums import plus\nassert plus(1, 2) == 3", "The tests import sums, which is not installed"),
        (
            ">>> def add(a, b):\n...     return a - b\n...\n",
            TESTS,
            "Removed from the code: the >>> prompts. " + SUCCESS_MESSAGE,
        ),
        (
            format_code_block(BUGGY_CODE),
            format_code_block(TESTS),
            "Removed from the tests: Markdown fences. " + SUCCESS_MESSAGE,
        ),
        (textwrap.indent(BUGGY_CODE, "    "), TESTS, "Removed from the code: extra indentation. " + SUCCESS_MESSAGE),
        ("x = 1\n" * 900_000, TESTS, "Code: 5,400,000 characters is over the limit of 500,000"),
        (BUGGY_CODE, "x = 1\n" * 800_000, "Tests: 4,800,000 characters is over the limit of 500,000"),
        ("x = " + "[" * 500 + "]" * 500, TESTS, "nested more than the limit"),
    ],
    ids=lambda value: value[:25],
)
def test_irregular_input_gives_a_result_or_an_error_message(page, code, tests, expected_message):
    assert expected_message in page.submit_fix(code, tests)


def test_page_recovers_after_an_input_error_and_after_a_search_error(page):
    assert "The code is empty" in page.submit_fix("", "")
    assert "Did you mean add?" in page.submit_fix(BUGGY_CODE, TESTS.replace("add", "adds"))
    assert SUCCESS_MESSAGE in page.submit_fix(BUGGY_CODE, TESTS)


def test_unrepairable_infinite_loop_is_reported_as_a_timeout(page):
    page.set_widget("max-runs", 2)
    text = page.submit_fix("def spin():\n    while True:\n        pass\n", "assert spin() == 'done'")
    assert "No fix found" in text and "timeout" in text


def test_editors_show_the_normalized_text(page):
    page.submit_fix(format_code_block(BUGGY_CODE), TESTS)
    assert page.state.code.text == BUGGY_CODE
    assert "have changed" not in page.text


def test_text_and_output_never_become_markup(page):
    markup = "<img src=x> **bold** ![a](b)"
    code = f"def f():\n    print({markup!r}, '\\ud800\\x1b')\n    raise ValueError({markup!r})\n"
    page.set_widget("max-runs", 2)
    assert page.submit_fix(code, f"assert f() == {markup!r}").count(markup) >= 4
    assert "img" not in page.tags
    assert not any("bold" in element.value for element in (*page.app.markdown, *page.app.caption))


def test_upload_keeps_its_encoding_and_binary_data_is_rejected(page):
    code = ("# coding: latin-1\n# é\n" + BUGGY_CODE).replace("\n", "\r\n").encode("latin-1")
    page.app.file_uploader[0].upload("sums.py", code).run()
    page.app.file_uploader[1].upload("test_sums.py", f"from sums import add\n{TESTS}".encode()).run()
    assert SUCCESS_MESSAGE in page.submit_fix()
    search = page.state.search
    assert (search.pasted.name, search.pasted.encode_file(search.repair.code)) == (
        "sums.py",
        code.replace(b"a - b", b"a + b"),
    )
    page.app.file_uploader[0].upload("photo.py", b"\x89PNG\0").run()
    assert "binary data" in page.text


def test_trained_policy_shows_its_q_values(open_page):
    page = open_page("fix", Catalog.from_options([DEFAULT_POLICY_DIRECTORY]))
    assert "by Q-value" in page.submit_fix(BUGGY_CODE, TESTS, "Policy shipped")


def test_llm_agent_shows_its_fix_or_its_error(open_page, monkeypatch):
    def raise_agent_error(_):
        raise AgentError("the model is down")

    monkeypatch.setitem(
        AGENTS, "model", lambda: ScriptedAgent(lambda _: format_code_block(BUGGY_CODE.replace("a - b", "sum((a, b))")))
    )
    monkeypatch.setitem(AGENTS, "down", lambda: ScriptedAgent(raise_agent_error))
    page = open_page("fix", Catalog.from_options(["model", "down"]))
    text = page.submit_fix(BUGGY_CODE, TESTS, "model")
    assert SUCCESS_MESSAGE in text and "Suspicious lines" in text and "became return sum((a, b))" in text
    assert "The model is down" in page.submit_fix(agent="down")


def test_llm_fallback_runs_after_the_search_fails(open_page, monkeypatch):
    monkeypatch.setitem(
        PREFIXES, "llm", lambda *_: ScriptedAgent(lambda _: format_code_block(BUGGY_CODE.replace("-", "+")))
    )
    page = open_page("fix", Catalog.from_options(["llm:any/model"]))
    page.set_widget("llm", "llm:any/model")
    page.set_widget("max-runs", 1)
    assert "The LLM found a fix" in page.submit_fix("def add():\n    return None\n", TESTS, "Heuristic")


def test_no_page_accepts_a_free_text_name(open_page):
    for name in ("fix", "play", "runs"):
        app = open_page(name).app
        assert not app.text_input
        assert not any(box.proto.accept_new_options for box in (*app.selectbox, *app.multiselect))


def test_input_line_is_kept_and_missing_input_is_reported(page):
    code = BUGGY_CODE + "print(add(int(input()), 1))\n"
    assert "on line 3 needs input" in page.submit_fix(code, TESTS)
    assert page.state.search.pasted.restore(page.state.search.repair.code) == code.replace("-", "+")
    text = page.submit_fix("def add(a, b):\n    return a + int(input())\n", TESTS)
    assert "nothing was changed" in text and "standard input (line 2)" in text
