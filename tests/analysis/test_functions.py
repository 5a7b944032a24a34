"""The line spans of functions."""

from bugforge_env.analysis.functions import FunctionSpan, list_functions

CODE = """\
@decorator
def outer(
    value,
):
    def inner():
        pass
class Owner:
    if True:
        async def method(self): pass
"""


def test_spans_include_decorators_and_methods_but_not_nested_functions():
    assert list_functions(CODE) == (
        FunctionSpan("outer", class_name="", first_line=1, header_line=2, first_body_line=5, last_line=6),
        FunctionSpan("method", class_name="Owner", first_line=9, header_line=9, first_body_line=9, last_line=9),
    )


def test_code_that_does_not_parse_has_no_functions():
    assert list_functions("def broken(:") == ()
