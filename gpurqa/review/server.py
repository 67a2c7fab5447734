"""The local web server. Every user of a machine can reach it, so it answers only to the key in the link."""

import logging
import secrets
from collections.abc import Callable

from flask import Flask, Response, abort, jsonify, request
from werkzeug.serving import BaseWSGIServer, make_server

from gpurqa._core.errors import GpurqaError
from gpurqa.review.labels import Conflict
from gpurqa.review.session import Answer, Session
from gpurqa.review.views import View

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES = 2**22
_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"


def make_app(session: Session, key: str) -> Flask:
    """Make the application. Each action is a POST of its arguments as JSON."""
    app = Flask(__name__, static_url_path="")
    app.config.update(MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES, TRUSTED_HOSTS=[LOOPBACK, "localhost"])
    actions: dict[str, Callable[..., Answer]] = {
        "about": session.about,
        "samples": session.samples,
        "status": session.status,
        "show": lambda **view: session.show(View(**view)),
        "detail": session.detail,
        "label": session.label,
        "rename": session.rename,
        "undo": session.undo,
        "learn": session.learn,
    }

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.post("/api/<action>")
    def act(action: str) -> tuple[Response, int]:
        if not secrets.compare_digest(request.headers.get("X-Key", "").encode(), key.encode()):
            return jsonify(
                error="this page's link is not that of the running review; open the one that it printed"
            ), 403
        if action not in actions:
            abort(404)
        try:
            return jsonify(actions[action](**request.get_json())), 200
        except GpurqaError as error:
            return jsonify(error=str(error)), 409 if isinstance(error, Conflict) else 400

    @app.after_request
    def guard(response: Response) -> Response:
        response.headers.update({"Content-Security-Policy": _POLICY, "Cache-Control": "no-store"})
        return response

    return app


def listen(session: Session, port: int) -> tuple[BaseWSGIServer, str]:
    """Open a port, or any free one for 0, and give the server and its link."""
    key = secrets.token_urlsafe(16)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    try:
        server = make_server(LOOPBACK, port, make_app(session, key), threaded=True)
    except SystemExit:  # This is how Werkzeug reports it.
        raise GpurqaError(f"port {port} cannot be opened; choose another with `port=`") from None
    return server, f"http://{LOOPBACK}:{server.port}/#{key}"
