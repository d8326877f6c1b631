"""Serve an exported folder over HTTP.

pip install fastapi uvicorn
MODEL=model uvicorn --app-dir examples/serving --factory app:create_app
curl localhost:8000/predict --json '{"texts": ["Where is my parcel?"]}'
"""

import os
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field, ValidationError

from sktext import load_exported, triage

MAX_BYTES, MAX_TEXTS, MAX_CHARACTERS = 1_000_000, 256, 20_000


class Query(BaseModel, extra="forbid"):
    texts: list[Annotated[str, Field(max_length=MAX_CHARACTERS)]] = Field(max_length=MAX_TEXTS)


async def read_query(request: Request) -> Query:
    """Count the bytes as they come, since a client need not declare their number."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BYTES:
            raise HTTPException(413, f"A request may have {MAX_BYTES:,} bytes. Send fewer texts.")
    try:
        return Query.model_validate_json(body)
    except ValidationError as error:
        faults = error.errors(include_url=False, include_context=False, include_input=False)
        raise HTTPException(422, faults[:5]) from None


def create_app(folder: str | None = None) -> FastAPI:
    model, app = load_exported(folder or os.environ["MODEL"]), FastAPI()

    @app.post("/predict")
    async def predict(request: Request) -> list[dict[str, Any]]:
        """Each text's prediction and probability; with a saved min_confidence, needs_review."""
        query = await read_query(request)
        return (await run_in_threadpool(triage, model, query.texts)).to_dict("records")

    return app
