"""The HTTP server. It reads only what a client uploads: never a URL or a local path."""

import asyncio
import io
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import python_multipart  # noqa: F401  # Starlette would miss it only at the first upload
from fastapi import FastAPI, HTTPException, Query, Request, Response
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from paddlecls import __version__, limits
from paddlecls.console import notice
from paddlecls.data.decoding import SUFFIXES, Picture
from paddlecls.data.levels import Levels
from paddlecls.deploy import local
from paddlecls.deploy.batching import Batcher
from paddlecls.deploy.lanes import BusyError, Lanes
from paddlecls.errors import PictureError
from paddlecls.inference.classifier import Classifier, Prediction
from paddlecls.parallel import batched

_PREVIEW_SIDE = 400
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
    400: {"description": "No picture was uploaded, or the form is not whole"},
    403: {"description": "The request comes from another site's page"},
    413: {"description": "The upload is too large"},
    422: {"description": "An upload is not a whole picture"},
    503: {"description": "Too much is waiting; try again"},
}


class _Load:
    """What the requests in progress hold. Only the event loop touches it."""

    requests = 0
    bytes = 0


class _Form(MultiPartParser):
    """Starlette drops the last file of a form that is cut short, and says nothing."""

    is_whole = False

    def on_end(self) -> None:
        self.is_whole = True


def create_app(model: Classifier, host: str = "127.0.0.1") -> FastAPI:
    """Return the application, for uvicorn or any other ASGI server that listens on `host`."""
    # FastAPI's own documentation pages load their scripts from outside.
    app = FastAPI(title="paddlecls", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(local.Guard, host=host)
    batcher, lanes, load = Batcher(model), Lanes(model.card.preprocess.decode_side), _Load()

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return local.page(Path(__file__).with_name("page.html"))

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Say that the model is ready, what it is, and what it takes."""
        card = model.card
        return {
            "status": "ok",
            "model": card.description,
            "trained_on": card.trained_on,
            "classes": card.classes,
            "suffixes": sorted(SUFFIXES),
            "max_upload_bytes": limits.UPLOAD_BYTES,
        }

    @app.post(
        "/predict",
        response_model_exclude_none=True,
        openapi_extra={"requestBody": _UPLOADS},
        responses=_REFUSALS,
    )
    async def predict(request: Request, top_k: Annotated[int, Query(ge=1)] = 5) -> list[Prediction]:
        """Classify the uploaded pictures, in their order."""
        answers: list[asyncio.Future[list[Prediction]]] = []
        errors: list[str] = []
        async with _received(request, load) as pictures:
            # A batch at a time, so that others get their turns during a long request.
            for batch in batched(pictures, model.backend.batch_size):
                pixels = await _decoded(batch, model, lanes, errors)
                if answers:
                    await answers[-1]
                if not errors:
                    names = [picture.name for picture in batch]
                    answers.append(asyncio.wrap_future(batcher.submit(names, pixels, top_k)))
            if errors:
                raise HTTPException(422, "; ".join(errors))
            return [each for answer in answers for each in await answer]

    @app.post("/preview", include_in_schema=False)
    async def preview(request: Request) -> Response:
        """For the page, as browsers cannot show HEIC or TIFF."""
        async with _received(request, load) as pictures:
            shrink = partial(_small_jpeg, model.card.preprocess.levels)
            return Response(await lanes.decode(shrink, pictures[0]), media_type="image/jpeg")

    return app


def serve(model: Classifier, host: str, port: int) -> None:
    """Serve until interrupted."""
    listener = local.listen(host, port)
    model.backend.expect(10**6)
    blank = np.zeros((1, *model.card.preprocess.size, 3), np.uint8)
    model.outputs(blank)  # so that the first answer is quick
    notice(f"Serving {model.title} at {local.address(listener)} until Ctrl-C.")
    local.run(create_app(model, host), listener)


async def _decoded(
    pictures: list[Picture], model: Classifier, lanes: Lanes, errors: list[str]
) -> list[np.ndarray]:
    """Return the pixels of the whole pictures, and add the broken ones to `errors`."""
    pixels = []
    for few in batched(pictures, min(lanes.width, max(1, limits.WAITING_LARGE_PICTURES // 2))):
        decoding = (lanes.decode(model.card.preprocess.pixels, picture) for picture in few)
        for result in await asyncio.gather(*decoding, return_exceptions=True):
            if isinstance(result, PictureError):
                errors.append(str(result))
            elif isinstance(result, BaseException):
                raise result
            else:
                pixels.append(result)
    return pixels


def _small_jpeg(levels: Levels, picture: Picture) -> bytes:
    buffer = io.BytesIO()
    picture.preview(_PREVIEW_SIDE, levels).save(buffer, "JPEG", quality=85)
    return buffer.getvalue()


@asynccontextmanager
async def _received(request: Request, load: _Load) -> AsyncIterator[list[Picture]]:
    """Yield a request's pictures, which count against the limits until it is answered."""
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
        yield await asyncio.wait_for(_uploads(request, body()), limits.UPLOAD_SECONDS)
    except (asyncio.TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The upload did not arrive whole in time.") from None
    except PictureError as error:
        raise HTTPException(422, str(error)) from None
    except BusyError:
        raise HTTPException(
            503, "The server is busy. Try again in a moment.", {"Retry-After": "1"}
        ) from None
    finally:
        load.requests -= 1
        load.bytes -= received


def _admit(size: int, load: _Load) -> None:
    if size > limits.UPLOAD_BYTES:
        raise HTTPException(
            413,
            f"The limit is {limits.UPLOAD_BYTES >> 20} MB a request. "
            "Send fewer or smaller pictures.",
        )
    if load.requests > limits.WAITING_REQUESTS or load.bytes > limits.WAITING_BYTES:
        raise BusyError


async def _uploads(request: Request, body: AsyncGenerator[bytes, None]) -> list[Picture]:
    kind = request.headers.get("content-type", "").lower()
    files: list[tuple[str, bytes]] = []
    if kind.startswith("multipart/"):
        parser = _Form(request.headers, body, max_files=limits.UPLOAD_FILES)
        try:
            form = await parser.parse()
        except (MultiPartException, ValueError) as error:
            raise HTTPException(
                413 if "Too many" in str(error) else 400, f"The form cannot be read: {error}"
            ) from error
        uploads = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
        files = [(upload.filename or "upload", await upload.read()) for upload in uploads]
        await form.close()
        if not parser.is_whole:
            raise HTTPException(400, "The form is cut short: it lacks its closing boundary.")
    elif content := b"".join([chunk async for chunk in body]):
        files = [("upload", content)]
    if not files:
        raise HTTPException(
            400, "No picture was uploaded. Send files, as in: curl -F files=@photo.jpg …/predict"
        )
    return [Picture(name, partial(bytes, content)) for name, content in files]
