"""The HTTP side: Flask on Waitress."""

import logging
import socket
import threading
from http import HTTPStatus
from typing import Any

import flask
from waitress.server import create_server
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from stereonav.errors import InputError, StereoNavError, explain
from stereonav.policy.policy import Policy
from stereonav.server.decider import Decider
from stereonav.server.protocol import read_request, write_reply

log = logging.getLogger(__name__)

# One of the authors' requests is 22 MB in bf16 and 43 MB in float32.
MAX_REQUEST_BYTES = 128_000_000
_CONNECTIONS = 32
_READ_BYTES = 1 << 20


def make_app(policy: Policy, decider: Decider) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    reading = threading.Lock()

    @app.get("/health")
    def health() -> dict[str, str]:
        return {"status": "ok", "device": f"{policy.backend_name} {policy.precision}"}

    @app.post("/inference")
    def inference() -> flask.Response:
        # Bodies wait in temporary files, and only one at a time is unpacked in memory.
        with reading:
            questions = read_request(flask.request.get_data(cache=False), policy.config)
        reply = write_reply([decider.decide(question) for question in questions])
        return flask.Response(reply, mimetype="application/octet-stream")

    app.register_error_handler(Exception, _refusal)
    return app


def _refusal(error: Exception) -> tuple[dict[str, str], int]:
    status: int
    match error:
        case InputError():
            status, reason = HTTPStatus.BAD_REQUEST, str(error)
        case RequestEntityTooLarge():
            status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
            reason = f"the request is over {MAX_REQUEST_BYTES // 10**6} MB; send a smaller batch"
        case HTTPException(code=int(status)):
            reason = f"{error.name}; this server answers GET /health and POST /inference"
        case OSError():
            status, reason = HTTPStatus.INTERNAL_SERVER_ERROR, explain(error)
        case _:
            status, reason = HTTPStatus.INTERNAL_SERVER_ERROR, str(error)
    foreseen = isinstance(error, StereoNavError | HTTPException | OSError)
    log.warning("Answered %d: %s", status, reason, exc_info=None if foreseen else error)
    return {"error": reason}, status


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        raise InputError(f"cannot listen on {host} port {port}: {error}; change --host or --port") from None


def make_server(app: flask.Flask, listener: socket.socket) -> Any:
    """Its `run` serves until Ctrl-C."""
    return create_server(
        app,
        sockets=[listener],
        # A thread for each, so that /health is answered however many requests wait for the policy.
        connection_limit=_CONNECTIONS,
        threads=_CONNECTIONS,
        recv_bytes=_READ_BYTES,
        # Past this Waitress hangs up at once, and a client that is still sending misses the reason.
        max_request_body_size=2 * MAX_REQUEST_BYTES,
    )
