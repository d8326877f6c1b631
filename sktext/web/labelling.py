"""The labelling page's server. It hands each call to a `Labeller`, and has no logic of its own."""

import inspect
import itertools
import json
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import pandas as pd
import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, validate_call

from sktext.datasets.writing import write_table
from sktext.workflow.labeller import Labeller

_STATIC = Path(__file__).parent / "static"
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_METHODS = """status ask label skip undo add_class edit_class merge_classes delete_class groups
    find_rows explain use_encoder score counts train cancel_training"""
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    # The address holds the token. With no referrer at all, a browser would hide the origin too.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_REFUSAL = "Open the link that sktext label printed.\n请打开 sktext label 给出的链接。\n"


class Call(BaseModel):
    """With `next`, the parameters of `ask`, a key press takes only one round trip."""

    parameters: dict[str, Any] = {}
    author: str
    next: dict[Literal["test"], bool] | None = None


def make_app(labeller: Labeller, token: str) -> FastAPI:
    """Everything is under the path `token`."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    methods = {name: getattr(labeller, name) for name in _METHODS.split()}
    checked = {name: validate_call(method) for name, method in methods.items()}
    files = {file.name: file for file in _STATIC.iterdir() if file.suffix in _TYPES}
    formats = [*["xlsx"] * bool(find_spec("xlsxwriter")), "csv"]
    serials, numbering = itertools.count(), threading.Lock()

    @app.middleware("http")
    async def guard(request: Request, respond: Callable[..., Any]) -> Response:
        # Another site can point a name of its own at this machine, so only ours are taken.
        host, given = request.headers.get("host", ""), request.scope["path"].split("/")[1]
        is_ours = host.partition(":")[0] in ("127.0.0.1", "localhost")
        is_ours &= request.headers.get("origin", f"http://{host}") == f"http://{host}"
        is_ours &= secrets.compare_digest(given.encode(errors="replace"), token.encode())
        response = await respond(request) if is_ours else PlainTextResponse(_REFUSAL, 403)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(ValueError)
    @app.exception_handler(OSError)
    def explain(_: Request, error: Exception) -> Response:
        return _json({"error": str(error)}, 507 if isinstance(error, OSError) else 400)

    @app.post(f"/{token}/api/{{name}}")
    def call(name: str, body: Call) -> Response:
        if name not in methods:
            raise HTTPException(404)
        takes_author = "author" in inspect.signature(methods[name]).parameters
        author = {"author": body.author} if takes_author else {}
        result = None if name == "status" else checked[name](**body.parameters | author)
        if isinstance(result, pd.DataFrame):
            result = result.to_dict("records")
        row = None if body.next is None else labeller.ask(body.next.get("test", False), body.author)
        # Calls and answers overtake each other, so the page needs to know which status is the last.
        with numbering:
            status = labeller.status() | {"formats": formats, "serial": next(serials)}
        return _json({"result": result, "next": row, "status": status})

    @app.get(f"/{token}/files/{{what}}.{{suffix}}")
    def download(what: Literal["labelled", "counts"], suffix: Literal["xlsx", "csv"]) -> Response:
        table = labeller.table() if what == "labelled" else labeller.counts()
        with TemporaryDirectory() as folder:
            path, separator = Path(folder, f"table.{suffix}"), table.attrs.get("label_separator")
            write_table(path, list(table), table.to_numpy(object), separator)
            return Response(path.read_bytes(), media_type="application/octet-stream")

    @app.get(f"/{token}/{{name:path}}")
    def page(name: str) -> Response:
        if (file := files.get(name or "index.html")) is None:
            raise HTTPException(404)
        # Windows may register another type for .js, which a browser then refuses to run.
        return Response(file.read_bytes(), media_type=_TYPES[file.suffix])

    return app


def listen(port: int) -> socket.socket:
    """On loopback. Port 0 is any that is free."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise OSError(
            f"Port {port} cannot be used ({error.strerror}). Choose another, or leave out `port=`."
        ) from None


def serve(
    labeller: Labeller, listener: socket.socket, announce: Callable[[str], None], browser: bool
) -> None:
    """Serve until interrupted. `announce` gets the link."""
    token = secrets.token_urlsafe(24)
    app = make_app(labeller, token)
    config = uvicorn.Config(
        app, log_config=None, access_log=False, lifespan="off", timeout_graceful_shutdown=2
    )
    announce(link := f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/")
    if browser:
        # A browser in the terminal would keep the server from starting.
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
    # Or each answer's body would wait 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    uvicorn.Server(config).run([listener])


def _json(content: Any, status: int = 200) -> Response:
    """In ASCII, since a text may hold a lone surrogate."""
    return Response(json.dumps(content), status, media_type="application/json")
