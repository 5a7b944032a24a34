"""Pinboard, a team's task board."""

import secrets

from flask import Flask

from . import db, views


def create_app() -> Flask:
    app = Flask(__name__)
    app.config.update(SECRET_KEY=secrets.token_hex(), SESSION_COOKIE_SAMESITE="Lax")
    db.set_up(app)
    app.register_blueprint(views.pages)
    return app
