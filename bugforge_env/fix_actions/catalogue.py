"""The names and order of the built-in operators.

Trained policies hash operator names into embedding ids, and the order decides which operator keeps a duplicate edit.
Never rename or reorder a released operator.
"""

from typing import NamedTuple


class Category(NamedTuple):
    """A section of the catalogue in docs/fix-actions.md."""

    title: str
    description: str
    operator_names: tuple[str, ...]


CLASSIC = (
    "swap_comparison_operator",
    "off_by_one",
    "flip_boolean_return",
    "swap_variable_reference",
    "invert_conditional",
    "wrong_initial_value",
    "wrong_arithmetic_operator",
    "wrong_return_value",
)
"""The names of the classic operators. The index of a name is its action number."""

CATEGORIES = (
    Category("Classic", "The eight classic actions, in the order of their action numbers.", CLASSIC),
    Category(
        "Arithmetic",
        "Arithmetic, bitwise and augmented operators, signs and grouping.",
        ("change_binary_operator", "change_augmented_operator", "toggle_accumulation", "toggle_minus", "regroup"),
    ),
    Category(
        "Bounds",
        "Off-by-one errors in indexes, slices, ranges and other numbers.",
        ("shift_index", "shift_value", "change_range", "change_slice"),
    ),
    Category(
        "Calls",
        "The function that is called, and its arguments.",
        ("swap_function", "swap_method", "swap_arguments", "swap_elements", "swap_indexes", "sort_in_reverse"),
    ),
    Category(
        "Comparisons",
        "Comparison operators that the classic operators do not cover.",
        ("change_comparison", "swap_membership"),
    ),
    Category(
        "Constants",
        "Literal values.",
        (
            "change_number",
            "flip_boolean",
            "change_string",
            "change_starting_value",
            "value_to_constant",
            "constant_to_value",
        ),
    ),
    Category(
        "Control", "Loops, jump statements and branch keywords.", ("swap_loop_jump", "swap_if_while", "swap_if_elif")
    ),
    Category(
        "Conversions",
        "Conversion calls and subscripts that are missing or redundant.",
        ("add_conversion", "unwrap_call", "unwrap_subscript", "index_to_item", "length_to_name"),
    ),
    Category(
        "Idioms",
        "Common misuses of Python idioms.",
        ("repeat_comparison", "separate_rows", "assign_together", "keep_order"),
    ),
    Category(
        "Logic",
        "Boolean operators, negation and branch order.",
        ("swap_boolean_operator", "toggle_not", "swap_branches", "swap_conditions"),
    ),
    Category(
        "Names",
        "Misused variables, attributes and functions.",
        ("swap_name", "name_to_length", "swap_target", "swap_attribute", "swap_own_function"),
    ),
    Category(
        "Placement",
        "Statements at the wrong nesting level or in the wrong order.",
        ("move_out_of_block", "move_into_block", "swap_statements"),
    ),
    Category(
        "Removals",
        "Redundant code.",
        ("drop_operand", "drop_argument", "drop_element", "drop_filter", "drop_branch", "drop_statement"),
    ),
    Category(
        "Results",
        "Results that are discarded, or taken from a call that returns None.",
        ("return_result", "keep_result", "avoid_none_result", "add_as_item", "check_emptiness", "call_or_index"),
    ),
    Category("Arguments", "Synthesis: missing arguments and bounds.", ("add_argument", "add_bound")),
    Category(
        "Conditions",
        "Synthesis: incomplete, incorrect or missing conditions.",
        ("add_clause", "protect_condition", "replace_condition", "add_filter", "make_conditional"),
    ),
    Category(
        "Exits",
        "Synthesis: missing guards, base cases and returns.",
        ("add_base_case", "add_early_exit", "add_return", "change_exit"),
    ),
    Category(
        "Expressions",
        "Synthesis: incorrect or incomplete expressions.",
        ("replace_value", "extend_value", "drop_inner_term"),
    ),
    Category("Formulas", "Synthesis: results that are never computed.", ("compute_result",)),
    Category(
        "Reordering",
        "Synthesis: misplaced statements and branches.",
        ("move_statement", "reorder_branches", "drop_clause", "drop_two_statements"),
    ),
    Category(
        "Repetitions",
        "Synthesis: the same bug at several locations.",
        ("edit_every_copy", "edit_every_operand", "flip_every_boolean", "exchange_names"),
    ),
    Category(
        "Insertions",
        "Synthesis: missing assignments and other statements.",
        ("add_step", "add_else", "add_conditional_step", "add_initialisation"),
    ),
    Category(
        "Wrapping",
        "Synthesis: missing or incorrect conversions and slices.",
        ("wrap_value", "wrap_both_sides", "change_summary", "change_characters"),
    ),
    Category(
        "Brackets",
        "Unbalanced brackets and quotes.",
        ("close_bracket", "match_bracket", "add_parentheses", "mend_quote"),
    ),
    Category(
        "Dialects",
        "Syntax from other languages or Python 2, and pasted Unicode characters.",
        ("translate_syntax", "modernise_syntax", "plain_characters"),
    ),
    Category("Keywords", "Misspelled, missing or misused keywords.", ("mend_keyword", "rename_keyword")),
    Category(
        "Layout",
        "Indentation, and lines that should be code, comments or deleted.",
        ("reindent", "fill_block", "restore_code", "mark_comment", "drop_broken_line"),
    ),
    Category(
        "Punctuation",
        "Missing or stray colons, commas, equals signs and other tokens.",
        (
            "mend_colon",
            "mend_equals",
            "mend_comma",
            "add_operator",
            "add_operand",
            "drop_stray_text",
            "simplify_target",
        ),
    ),
    Category("Comments", "Commented-out code in a program that compiles without it.", ("uncomment_code",)),
    Category(
        "Declarations",
        "Missing declarations: `self`, a parameter, a loop, an initial value or `nonlocal`.",
        ("add_self", "drop_receiver", "define_name", "respell_definition", "add_loop"),
    ),
    Category(
        "Undefined",
        "Undefined names. Such a name is almost certainly the bug, so these edits have the highest weights.",
        ("respell_name", "replace_undefined", "add_import", "drop_undefined"),
    ),
    Category(
        "Headers", "Undefined names in the parts of a definition that other operators skip.", ("mend_annotation",)
    ),
    Category(
        "Members",
        "Calls to undefined helper functions, and attributes that an object does not have.",
        ("replace_missing_call", "respell_attribute"),
    ),
)

BUILTIN_NAMES = tuple(name for category in CATEGORIES for name in category.operator_names)
