"""Page objects for the built-in apps. They locate elements only by role and label, so that any correct fix passes.

The hidden tests use these names, and task digests cover the tests' text: a rename invalidates stored runs.
"""

from typing import Literal

from playwright.sync_api import Page

_LOAD_TIMEOUT_MS = 15_000


def check(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"expected {expected!r}, saw {actual!r}")


class User:
    """Each step waits for its page to load, so that a missing or incorrect element fails without a timeout."""

    def __init__(self, page: Page) -> None:
        self.page = page
        page.goto("/")

    def press(self, name: str, role: Literal["button", "link"] = "button") -> None:
        control = self.page.get_by_role(role, name=name, exact=True, disabled=False)
        if not control.count():
            raise AssertionError(f"the page has no {role} {name!r}")
        with self.page.expect_event("load", timeout=_LOAD_TIMEOUT_MS):
            control.click(timeout=_LOAD_TIMEOUT_MS)

    def follow(self, name: str) -> None:
        self.press(name, "link")

    def fill(self, label: str, text: str) -> None:
        field = self.page.get_by_label(label, exact=True)
        if not field.count():
            raise AssertionError(f"the page has no field {label!r}")
        field.fill(text)

    def titles(self) -> list[str]:
        return self.page.get_by_role("article").get_by_role("heading").all_inner_texts()

    def text_of(self, title: str) -> str:
        return " ".join(self.page.get_by_role("article", name=title, exact=True).all_inner_texts())
