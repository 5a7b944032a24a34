import re

from bugforge_env.discovery.tasks.users import User


class Member(User):
    def become(self, name: str) -> None:
        self.page.get_by_label("Working as").select_option(name)
        self.press("Switch")

    def move(self, lane: str, *cards: str) -> None:
        for card in cards:
            self.press(f"Move {card} to {lane}")

    def restore(self, card: str) -> None:
        self.follow("Archive")
        self.press(f"Restore {card}")

    def lane(self, name: str) -> list[str]:
        cards = self.page.get_by_role("region", name=name, exact=True).get_by_role("article")
        return cards.get_by_role("heading").all_inner_texts()

    def visit(self, card: str, *comments: str) -> None:
        """Open `card`, post `comments`, and return to the board."""
        self.follow(card)
        for comment in comments:
            self.fill("New comment", comment)
            self.press("Post")
        self.follow("Board")

    def unread(self, card: str) -> int:
        return sum(map(int, re.findall(r"(\d+) unread", self.text_of(card))))

    def progress(self, card: str) -> list[str]:
        return re.findall(r"\d+ of \d+ done", self.text_of(card))

    def toggle(self, *steps: str) -> None:
        for step in steps:
            checkbox = self.page.get_by_role("checkbox", name=step, disabled=False)
            if not checkbox.count():
                raise AssertionError(f"the page has no checkbox {step!r}")
            with self.page.expect_response(lambda response: response.request.method != "GET"):
                checkbox.click()

    def ticks(self) -> list[bool]:
        """Reload the page, and return the saved state of each checkbox."""
        self.page.reload()
        return [checkbox.is_checked() for checkbox in self.page.get_by_role("checkbox").all()]
