from bugforge_env.discovery.tasks.users import User


class Cook(User):
    def search(self, words: str = "", course: str = "Any", vegetarian: bool = False, sort: str = "Title") -> None:
        self.fill("Words", words)
        self.page.get_by_label("Course").select_option(label=course)
        self.page.get_by_role("checkbox", name="Vegetarian").set_checked(vegetarian)
        self.page.get_by_label("Sort by").select_option(label=sort)
        self.press("Search")

    def look_up(self, *searches: str) -> None:
        for words in searches:
            self.fill("Words", words)
            self.press("Search")

    def recent(self) -> list[str]:
        return self.page.get_by_role("navigation", name="Recent searches").get_by_role("link").all_inner_texts()

    def save_all(self) -> list[str]:
        """Save every recipe on the current page, and return their titles."""
        for title in (titles := self.titles()):
            self.press(f"Save {title}")
        return titles

    def place(self) -> list[str]:
        return self.page.get_by_role("navigation", name="Pages").get_by_text("Page ").all_inner_texts()
