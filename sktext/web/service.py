"""A model behind HTTP. FastAPI is imported on use, since `make_service` is a public name."""

import asyncio
import ipaddress
import json
import os
import secrets
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import pandas as pd

import sktext
from sktext.base.record import read_record
from sktext.compose.scores import answer, classes_of, is_multilabel
from sktext.datasets.tables import ReadOptions
from sktext.evaluation.triage import confidence_threshold, triage_answers, triage_columns
from sktext.system.extras import require_extra
from sktext.workflow.data import recall_columns
from sktext.workflow.models import model_input, open_model

MAX_BYTES, MAX_TEXTS, MAX_CHARACTERS = 1_000_000, 256, 20_000
_SHORTEST_TOKEN, _SECONDS_TO_STOP = 16, 30
_MAKE_TOKEN = "python -c 'import secrets; print(secrets.token_urlsafe())' makes one"

# A request's cells, by the name of their column.
Columns = dict[str, list[Any]]


def make_service(
    model: Any,
    *,
    token: str | None = None,
    top_k: int | None = None,
    min_confidence: float | None = None,
) -> Any:
    """Make the application that ``sktext serve`` runs. It needs the extra ``web``.

    Parameters
    ----------
    model : fitted classifier, or the path of a saved model or an export
    token : str, optional
        ``/predict`` and ``/model`` then need the header ``Authorization: Bearer TOKEN``. Without
        one, they answer only requests to this machine's loopback address.
    top_k, min_confidence : optional
        As in `triage`.

    Returns
    -------
    FastAPI
        An ASGI application, with ``/predict``, ``/model``, ``/health`` and ``/docs``.

    Examples
    --------
    >>> from fastapi.testclient import TestClient
    >>> from sktext import make_recipe, make_service
    >>> model = make_recipe("nb-svm").fit(["很好吃", "太难吃"], ["good", "bad"])
    >>> client = TestClient(make_service(model), "http://localhost")
    >>> client.post("/predict", json={"texts": ["好吃"]}).json()[0]["prediction"]
    'good'
    """
    require_extra("fastapi", "web", "Serving a model")
    from fastapi import Depends, FastAPI, HTTPException, Request, Response
    from fastapi.security import HTTPBearer
    from pydantic import BaseModel, Field, ValidationError
    from starlette.requests import ClientDisconnect

    if token is not None and not (len(token) >= _SHORTEST_TOKEN and token.isascii()):
        raise ValueError(f"`token=` needs {_SHORTEST_TOKEN} ASCII characters; {_MAKE_TOKEN}.")
    service, bearer = (
        _Service(open_model(model), top_k, min_confidence),
        HTTPBearer(auto_error=False),
    )
    Text = Annotated[str, Field(max_length=MAX_CHARACTERS)]

    class Query(BaseModel, extra="forbid"):
        texts: list[Text] = Field(max_length=MAX_TEXTS, examples=[["Where is my parcel?"]])
        titles: list[Text] | None = Field(None, examples=[None])
        columns: dict[str, list[Text | bool | int | float | None]] = Field({}, examples=[{}])

    async def check_token(given: Annotated[Any, Depends(bearer)]) -> None:
        if not (given and secrets.compare_digest(given.credentials.encode(), str(token).encode())):
            advice = "Send the header 'Authorization: Bearer TOKEN', with the server's token."
            raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})

    async def check_local(request: Request) -> None:
        # The name matters too, since a web page can point its own at this machine.
        address = (request.scope.get("server") or ["localhost"])[0]
        if not (_is_loopback(address) and _is_loopback(request.url.hostname or "")):
            raise HTTPException(403, "With no token, this server answers only as localhost.")

    def respond(content: Any) -> Response:
        """In ASCII, since a label may hold a lone surrogate."""
        return Response(json.dumps(content, default=str), media_type="application/json")

    app = FastAPI(title="sktext", version=sktext.__version__, redoc_url=None)
    guard = [Depends(check_token if token else check_local)]
    body = {
        "required": True,
        "content": {"application/json": {"schema": Query.model_json_schema()}},
    }

    @app.post("/predict", dependencies=guard, openapi_extra={"requestBody": body})
    async def predict(request: Request) -> Response:
        """Each text's `prediction` and `probability`, and with a threshold `needs_review`.

        `titles` and each of the model's other `columns` have a value for each text.
        """
        # The bytes are counted as they come, since a client need not declare their number.
        content = bytearray()
        try:
            async for chunk in request.stream():
                content += chunk
                if len(content) > MAX_BYTES:
                    raise HTTPException(413, f"A request may have {MAX_BYTES:,} bytes. Send fewer.")
            columns = service.check(**vars(Query.model_validate_json(content)))
        except ClientDisconnect:
            raise HTTPException(400) from None
        except ValidationError as error:
            faults = error.errors(include_url=False, include_context=False, include_input=False)
            raise HTTPException(422, faults[:5]) from None
        except ValueError as error:
            raise HTTPException(422, str(error)) from None
        return respond(await service.answer(columns))

    @app.get("/model", dependencies=guard)
    async def describe() -> Response:
        """The model's classes, what it reads and how it scored, and the limits of a request."""
        return respond(service.describe())

    @app.get("/health")
    async def health() -> dict[str, str]:
        """The model is loaded, and has answered a text."""
        return {"status": "ok"}

    return app


@dataclass(eq=False)
class _Request:
    columns: Columns
    answers: list[dict[str, Any]] | None = None


class _Service:
    """Runs the model on one batch at a time, made of the requests that came during the last."""

    def __init__(self, model: Any, top_k: int | None, min_confidence: float | None) -> None:
        self._model, options = model, recall_columns(model, ReadOptions())
        self._least, self._levels = (
            confidence_threshold(model, min_confidence),
            options.level_separator,
        )
        self._names = triage_columns(model, top_k, self._least, self._levels)
        self._top_k, self._extra = top_k, options.remembered.get("extra", [])
        self._has_titles = bool(options.remembered.get("title"))
        self._waiting: list[_Request] = []
        self._turn = asyncio.Lock()
        # The first answer loads dictionaries, and shows that the model works.
        self._run(self.check(["你好 hello"], None, {name: [None] for name in self._extra}))

    def describe(self) -> dict[str, Any]:
        record, limits = read_record(self._model), (MAX_BYTES, MAX_TEXTS, MAX_CHARACTERS)
        return {name: record[name] for name in ("recipe", "rows", "held_out")} | {
            "classes": classes_of(self._model).tolist(),
            "multilabel": is_multilabel(self._model),
            "titles": self._has_titles,
            "columns": self._extra,
            "min_confidence": self._least,
            "limits": dict(zip(("bytes", "texts", "characters"), limits, strict=True)),
        }

    def check(self, texts: list[str], titles: list[str] | None, columns: Columns) -> Columns:
        if columns.keys() != set(self._extra):
            raise ValueError(f"The model's other columns are {self._extra}. Send just those.")
        if titles is not None or self._has_titles:
            columns = {"title": [""] * len(texts) if titles is None else titles} | columns
        if any(len(cells) != len(texts) for cells in columns.values()):
            raise ValueError("Titles and other columns need one value for each text.")
        return {"text": texts} | columns

    async def answer(self, columns: Columns) -> list[dict[str, Any]]:
        if not columns["text"]:
            return []
        self._waiting.append(own := _Request(columns))
        async with self._turn:
            if own.answers is None:
                try:
                    await self._answer_together(batch := self._take_batch(own))
                except Exception:
                    # The fault may be another request's. Each is now tried at its own turn.
                    if len(batch) == 1:
                        raise
                    await self._answer_together([own])
        return own.answers or []

    async def _answer_together(self, batch: list[_Request]) -> None:
        joined = {name: [c for r in batch for c in r.columns[name]] for name in batch[0].columns}
        answers = iter(await asyncio.to_thread(self._run, joined))
        for request in batch:
            request.answers = [next(answers) for _ in request.columns["text"]]

    def _take_batch(self, first: _Request) -> list[_Request]:
        batch, n_texts = [first], len(first.columns["text"])
        # How a column's cells are read may depend on its other cells.
        for other in () if self._extra else self._waiting:
            n_texts += len(other.columns["text"]) * (other is not first)
            if other is not first and n_texts <= MAX_TEXTS and [*other.columns] == [*first.columns]:
                batch.append(other)
        self._waiting = [request for request in self._waiting if request not in batch]
        return batch

    def _run(self, columns: Columns) -> list[dict[str, Any]]:
        X = model_input(self._model, pd.DataFrame(columns, dtype=object))
        answers = answer(self._model, X)
        found = triage_answers(self._model, X, answers, self._top_k, self._least, self._levels)
        rows = zip(*(cells.tolist() for _, cells in found.items()), strict=True)
        return [
            {k: v if v == v else None for k, v in zip(self._names, r, strict=True)} for r in rows
        ]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def serve(
    model: Any,
    host: str,
    port: int,
    token: str | None,
    announce: Callable[[str], None],
    **options: Any,
) -> None:
    """Until SIGINT or SIGTERM, which are raised again once the requests in hand are answered."""
    require_extra("uvicorn", "web", "Serving a model")
    import uvicorn

    if not (token or _is_loopback(host)):
        raise ValueError(
            f"Other machines could reach {host or 'every address'}, so it needs a token. Put one "
            f"in the environment variable SKTEXT_TOKEN; {_MAKE_TOKEN}."
        )
    app = make_service(model, token=token, **options)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2_048)
    except OSError as error:
        cause = (
            "no such host" if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        )
        raise ValueError(
            f"Cannot listen on {host}, port {port} ({cause}). Choose another `port=` or `host=`."
        ) from None
    with listener:
        # Or each answer's body would wait 40 ms for its headers to be acknowledged.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            app, log_config=None, access_log=False, timeout_graceful_shutdown=_SECONDS_TO_STOP
        )
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])
