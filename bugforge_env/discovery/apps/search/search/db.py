"""The database: a connection for each request, which commits if the request succeeds."""

import sqlite3
from contextlib import closing
from pathlib import Path

from flask import Flask, Response, g

FOLDER = Path(__file__).parent
DATABASE = FOLDER.parent / "search.db"


def execute(sql: str, *values: object) -> sqlite3.Cursor:
    if "db" not in g:
        g.db = sqlite3.connect(DATABASE)
        g.db.row_factory = sqlite3.Row
        g.db.execute("BEGIN IMMEDIATE")
    connection: sqlite3.Connection = g.db
    return connection.execute(sql, values)


def set_up(app: Flask) -> None:
    if not DATABASE.exists():
        with closing(sqlite3.connect(DATABASE)) as connection:
            connection.executescript((FOLDER / "schema.sql").read_text(encoding="utf-8"))

    @app.after_request
    def commit(response: Response) -> Response:
        if "db" in g and response.status_code < 400:
            g.db.commit()
        return response

    @app.teardown_appcontext
    def close(_: BaseException | None) -> None:
        if "db" in g:
            g.pop("db").close()
