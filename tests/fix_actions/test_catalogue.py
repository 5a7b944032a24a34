import re
from pathlib import Path

import libcst as cst
import pytest

from bugforge_env.errors import InputError
from bugforge_env.fix_actions import CLASSIC, OPERATORS, Replacement, Tag, operator, propose
from bugforge_env.fix_actions.catalogue import BUILTIN_NAMES
from bugforge_env.fix_actions.reference import regenerate_catalogue

PAGE_PATH = Path(__file__).parents[2] / "docs" / "fix-actions.md"
RELEASED_NAMES = Path(__file__).with_name("released_operators.txt").read_text(encoding="utf-8").split()
EXAMPLES = [(name, *example) for name, entry in OPERATORS.items() for example in entry.examples]


@pytest.fixture
def restore_registry():
    original = dict(OPERATORS)
    yield
    OPERATORS.clear()
    OPERATORS.update(original)


def apply_proposals(code, operator_names):
    return [proposal.edit.apply(code) for proposal in propose(code, operator_names)]


def propose_nothing(site):
    return []


@pytest.mark.parametrize(("name", "before", "after"), EXAMPLES)
def test_operator_proposes_its_documented_example(name, before, after):
    assert after in apply_proposals(before, [name])


def test_every_operator_has_a_summary_and_examples():
    assert [name for name, entry in OPERATORS.items() if not (entry.examples and entry.summary)] == []


def test_released_operators_keep_their_names_and_order():
    assert [name for name in OPERATORS if name in RELEASED_NAMES] == RELEASED_NAMES


def test_catalogue_lists_exactly_the_registered_operators():
    assert tuple(OPERATORS) == BUILTIN_NAMES


def test_classic_operators_keep_their_action_numbers():
    assert list(CLASSIC) == RELEASED_NAMES[:8]


def test_registry_order_does_not_depend_on_registration_order(restore_registry):
    OPERATORS.clear()
    for name in ("user_b", *reversed(BUILTIN_NAMES), "user_a"):
        operator(cst.Name, name=name, prior=0.5)(propose_nothing)
    assert list(OPERATORS) == [*BUILTIN_NAMES, "user_b", "user_a"]


def test_operator_name_defaults_to_the_function_name(restore_registry):
    operator(cst.Name, prior=0.5)(propose_nothing)
    assert OPERATORS["propose_nothing"].rule is propose_nothing


def test_user_operator_keeps_its_tags_and_is_not_builtin(restore_registry):
    operator(cst.Name, name="tagged", prior=0.5, tags=[Tag.REPAIR_ONLY])(propose_nothing)
    assert OPERATORS["tagged"].tags == {Tag.REPAIR_ONLY}
    assert [name for name, entry in OPERATORS.items() if not entry.is_builtin] == ["tagged"]


def test_documented_catalogue_is_up_to_date():
    page = PAGE_PATH.read_text(encoding="utf-8")
    assert page == regenerate_catalogue(page), "run: python -m bugforge_env.fix_actions.reference docs/fix-actions.md"


def test_documented_code_blocks_run(restore_registry):
    blocks = re.findall(r"```python\n(.*?)```", PAGE_PATH.read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, {"__name__": "page"})


def test_user_replacements_are_parenthesized_and_invalid_ones_discarded(restore_registry):
    @operator(cst.BaseNumber, prior=0.5)
    def replace_number(site):
        return [Replacement(text) for text in ("a + b", "a, b", "f(a)", "a +", "pass", site.text)]

    assert apply_proposals("x = y * 2.0", ["replace_number"]) == ["x = y * (a + b)", "x = y * (a, b)", "x = y * f(a)"]


@pytest.mark.parametrize(
    ("node_types", "prior", "name"),
    [((cst.Name,), 0.5, "off_by_one"), ((), 0.5, "new"), ((int,), 0.5, "new"), ((cst.Name,), 1.5, "new")],
)
def test_invalid_registration_raises_input_error(restore_registry, node_types, prior, name):
    with pytest.raises(InputError, match=name):
        operator(*node_types, name=name, prior=prior)(propose_nothing)
