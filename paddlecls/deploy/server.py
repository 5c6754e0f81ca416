"""The HTTP server. It reads only what a client uploads: never a URL or a local path."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncGenerator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import python_multipart  # noqa: F401  # Starlette would miss it only at the first upload
import uvicorn
from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.responses import HTMLResponse
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from paddlecls import __version__, limits
from paddlecls.console import notice
from paddlecls.data.decoding import Picture
from paddlecls.deploy.batching import Batcher
from paddlecls.errors import InputError, PictureError
from paddlecls.inference.classifier import Classifier, Prediction

_PAGE_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src blob: data:; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'"
)
_BINARY = {"type": "string", "format": "binary"}
_UPLOADS = {
    "required": True,
    "content": {
        "multipart/form-data": {
            "schema": {
                "type": "object",
                "properties": {"files": {"type": "array", "items": _BINARY}},
            }
        },
        "image/*": {"schema": _BINARY},
    },
}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "No picture was uploaded"},
    413: {"description": "The upload is too large"},
    422: {"description": "An upload is not a whole picture"},
    503: {"description": "Too much is waiting; try again"},
}


class _Load:
    """What the requests in progress hold. Only the event loop touches it."""

    requests = 0
    bytes = 0


def create_app(model: Classifier) -> FastAPI:
    """Return the application, for uvicorn or any other ASGI server."""
    # FastAPI's own documentation pages load their scripts from outside.
    app = FastAPI(title="paddlecls", version=__version__, docs_url=None, redoc_url=None)
    batcher, load = Batcher(model), _Load()
    page = Path(__file__).with_name("page.html").read_text(encoding="utf-8")

    @app.get("/", response_class=HTMLResponse, include_in_schema=False)
    async def home() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Say that the model is ready, and what it is."""
        card = model.card
        return {
            "status": "ok",
            "model": card.description,
            "trained_on": card.trained_on,
            "classes": card.classes,
        }

    @app.post("/predict", openapi_extra={"requestBody": _UPLOADS}, responses=_REFUSALS)
    async def predict(request: Request, top_k: Annotated[int, Query(ge=1)] = 5) -> list[Prediction]:
        """Classify the uploaded pictures, in their order."""
        received = 0

        async def body() -> AsyncGenerator[bytes, None]:
            nonlocal received
            async for chunk in request.stream():
                received += len(chunk)
                load.bytes += len(chunk)
                _admit(received, load)
                yield chunk

        load.requests += 1
        try:
            _admit(int(request.headers.get("content-length", 0)), load)
            pictures = await asyncio.wait_for(_uploads(request, body()), limits.UPLOAD_SECONDS)
            results = await asyncio.wrap_future(batcher.submit(pictures, top_k))
        except (asyncio.TimeoutError, ClientDisconnect):
            raise HTTPException(408, "The upload did not arrive whole in time.") from None
        finally:
            load.requests -= 1
            load.bytes -= received
        if errors := [str(each) for each in results if isinstance(each, PictureError)]:
            raise HTTPException(422, "; ".join(errors))
        return [each for each in results if isinstance(each, Prediction)]

    return app


def serve(model: Classifier, host: str, port: int) -> None:
    """Serve until interrupted."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {host} port {port} ({error}). Choose another with --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    model.backend.expect(10**6)
    blank = np.zeros((1, *model.card.preprocess.size, 3), np.uint8)
    model.outputs(blank)  # so that the first answer is quick
    address = f"[{host}]" if ":" in host else host
    notice(f"Serving {model.title} at http://{address}:{listener.getsockname()[1]} until Ctrl-C.")
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(create_app(model), log_level="error")).run([listener])


def _admit(size: int, load: _Load) -> None:
    if size > limits.UPLOAD_BYTES:
        raise HTTPException(
            413,
            f"The limit is {limits.UPLOAD_BYTES >> 20} MB a request. "
            "Send fewer or smaller pictures.",
        )
    if load.requests > limits.WAITING_REQUESTS or load.bytes > limits.WAITING_BYTES:
        raise HTTPException(503, "The server is busy. Try again in a moment.", {"Retry-After": "1"})


async def _uploads(request: Request, body: AsyncGenerator[bytes, None]) -> list[Picture]:
    kind = request.headers.get("content-type", "").lower()
    files: list[tuple[str, bytes]] = []
    if kind.startswith("multipart/"):
        try:
            form = await MultiPartParser(
                request.headers, body, max_files=limits.UPLOAD_FILES
            ).parse()
        except (MultiPartException, ValueError) as error:
            raise HTTPException(
                413 if "Too many" in str(error) else 400, f"The form cannot be read: {error}"
            ) from error
        uploads = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
        files = [(upload.filename or "upload", await upload.read()) for upload in uploads]
        await form.close()
    elif content := b"".join([chunk async for chunk in body]):
        files = [("upload", content)]
    if not files:
        raise HTTPException(
            400, "No picture was uploaded. Send files, as in: curl -F files=@photo.jpg …/predict"
        )
    return [Picture(name, partial(bytes, content)) for name, content in files]
