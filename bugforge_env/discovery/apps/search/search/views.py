"""The cookbook's pages and forms."""

from flask import Blueprint, abort, redirect, render_template, request, url_for
from werkzeug import Response

from . import recipes
from .paging import page_of
from .recipes import COURSES, SORTS, Query

pages = Blueprint("pages", __name__)


def read_query() -> Query:
    course, sort = request.args.get("course", ""), request.args.get("sort", "")
    return Query(
        words=" ".join(request.args.get("words", "")[:100].lower().split()),
        course=course if course in COURSES else "",
        vegetarian=bool(request.args.get("vegetarian")),
        sort=sort if sort in SORTS else "Title",
    )


def show(template: str, ids: tuple[int, ...], **context: object) -> str:
    page = page_of(ids, request.args.get("page", 1, int))
    return render_template(template, page=page, recipes=list(map(recipes.get, page.ids)), **context)


def go_back() -> Response:
    path, _, query = request.form.get("back", "").partition("?")
    return redirect(f"{url_for('.saved' if path == url_for('.saved') else '.search')}?{query}")


@pages.get("/")
def search() -> str:
    query = read_query()
    if query.words:
        recipes.note_search(query.words)
    recent = recipes.recent_searches()
    return show("search.html", recipes.matching(query), query=query, recent=recent, courses=COURSES, sorts=SORTS)


@pages.get("/saved")
def saved() -> str:
    return show("saved.html", recipes.saved())


@pages.post("/recipes/<int:number>/rate")
def rate(number: int) -> Response:
    rating = request.form.get("rating", 0, int)
    if not 1 <= rating <= 5:
        abort(400)
    recipes.rate(number, rating)
    return go_back()


@pages.post("/recipes/<int:number>/clear")
def clear_rating(number: int) -> Response:
    recipes.clear_rating(number)
    return go_back()


@pages.post("/recipes/<int:number>/save")
def set_saved(number: int) -> Response:
    recipes.set_saved(number, request.form["saved"] == "yes")
    return go_back()
