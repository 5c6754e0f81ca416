"""The labelling page's server. It shows the folder's pictures by key, and takes no path."""

import io
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Body, FastAPI, HTTPException, Request, Response
from pydantic import BaseModel
from starlette.responses import JSONResponse

from paddlecls.console import printable
from paddlecls.data.decoding import Picture, decoding
from paddlecls.deploy import local
from paddlecls.deploy.lanes import BusyError, Lanes
from paddlecls.errors import InputError
from paddlecls.labelling.labeller import Labeller
from paddlecls.labelling.training import Training
from paddlecls.labelling.views import Plain, Views
from paddlecls.labelling.workbook import workbook

_PAGES = Path(__file__).parent
_SIDES = {"small": 320, "large": 1280, "full": None}
_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
Text = Annotated[str, Body(embed=True, max_length=500)]


class Wanted(BaseModel):
    """Which photos the page asks for next."""

    skip: list[str] = []
    audit: bool = False


class Told(BaseModel):
    """One answer for some photos."""

    keys: list[str]
    labels: list[str] | None = None
    leave_out: bool = False
    audit: bool = False


class _Reply(JSONResponse):
    """In ASCII, which can also carry the name of a file that is not Unicode."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


def create_app(labeller: Labeller, training_arguments: Sequence[str] = ()) -> FastAPI:
    """Return the application, for a server that listens on 127.0.0.1."""
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None)
    app.add_middleware(local.Guard)
    app.state.training, views = None, Views(labeller)

    def reply(find: Callable[[], Plain] = dict) -> Response:
        """Every reply brings the state, so that each tab sees what the others did."""
        with labeller.lock:
            found, run = find(), app.state.training
            training = run and {
                "state": run.state,
                "message": run.message,
                "folder": str(run.folder),
                "has_report": run.has_report,
            }
            state = views.state() | {"training": training}
        return _Reply({**found, "state": state}, headers={"Cache-Control": "no-store"})

    @app.exception_handler(InputError)
    @app.exception_handler(OSError)
    def refuse(_request: Request, error: Exception) -> Response:
        return _Reply({"detail": printable(error)}, 400)

    _add_showing(app, labeller, views, reply)
    _add_changing(app, labeller, views, reply)

    @app.post("/train")
    def train() -> Response:
        with labeller.lock:
            if not (app.state.training and app.state.training.state == "running"):
                app.state.training = Training(labeller, training_arguments)
        return reply()

    @app.get("/report")
    def report() -> Response:
        is_there = app.state.training and app.state.training.has_report
        return local.page(app.state.training.report if is_there else _PAGES / "waiting.html")

    @app.get("/photos.xlsx")
    def spreadsheet() -> Response:
        headers = {"Content-Disposition": "attachment", "Cache-Control": "no-store"}
        return Response(workbook(labeller), headers=headers, media_type=_XLSX)

    return app


def _add_showing(app: FastAPI, labeller: Labeller, views: Views, reply: Any) -> None:
    lanes = Lanes(_SIDES["large"] or 0)

    @app.get("/")
    def home() -> Response:
        return local.page(_PAGES / "page.html")

    @app.get("/photo/{size}/{key}")
    async def photo(size: Literal["small", "large", "full"], key: str) -> Response:
        try:
            jpeg = await lanes.decode(partial(_jpeg, _SIDES[size]), Picture(views.paths([key])[0]))
        except BusyError:
            raise HTTPException(503, "The server is busy. Try again in a moment.") from None
        headers = {"Cache-Control": "private, max-age=3600"}
        headers["Cross-Origin-Resource-Policy"] = "same-origin"
        return Response(jpeg, headers=headers, media_type="image/jpeg")

    @app.get("/state")
    def state() -> Any:
        with labeller.lock:
            labeller.store.sync()
            if labeller.store.is_behind:
                labeller.save()
        return reply()

    @app.post("/next")
    def next_photos(wanted: Wanted) -> Any:
        choose, skip = labeller.audit if wanted.audit else labeller.ask, views.paths(wanted.skip)
        return reply(lambda: {"photos": views.photos(choose(4, skip=skip), with_bursts=True)})

    @app.get("/about/{key}")
    def about(key: str) -> Any:
        return reply(lambda: {"photos": views.photos(views.paths([key]))})

    @app.get("/groups")
    def groups(new: bool = False) -> Any:
        return reply(lambda: {"groups": views.groups(new)})

    @app.get("/suspects")
    def suspects() -> Any:
        return reply(lambda: {"photos": views.suspects()})

    @app.get("/labelled")
    def labelled(name: str | None = None) -> Any:
        return reply(lambda: {"photos": views.of_class(name)})

    @app.get("/similar/{key}")
    def similar(key: str) -> Any:
        return reply(lambda: {"photos": views.photos(labeller.similar(views.paths([key])[0], 48))})

    @app.post("/search")
    def search(phrase: Text) -> Any:
        found = labeller.search(phrase, 48)  # outside the lock, as the text tower takes seconds
        return reply(lambda: {"photos": views.photos(found)})


def _add_changing(app: FastAPI, labeller: Labeller, views: Views, reply: Any) -> None:
    @app.post("/tell")
    def tell(told: Told) -> Any:
        def change() -> Plain:
            paths, again = (
                views.paths(told.keys),
                labeller.store.answers.keys() & views.rows(told.keys),
            )
            if told.leave_out:
                return {"step": labeller.leave_out(paths)}
            step = labeller.tell(dict.fromkeys(paths, told.labels), audit=told.audit)
            views.reviewed |= again
            return {"step": step}

        return reply(change)

    @app.post("/undo")
    def undo(step: Annotated[int, Body(embed=True, ge=1)]) -> Any:
        def change() -> Plain:
            paths = labeller.undo(step)
            views.reviewed -= set(map(labeller.photos.row, paths))
            return {"photos": views.photos(paths[:48], with_bursts=True)}

        return reply(change)

    @app.post("/classes")
    def add_classes(names: Text) -> Any:
        return reply(lambda: {"step": labeller.add_classes(names)})

    @app.post("/rename")
    def rename(old: Text, new: Text) -> Any:
        return reply(lambda: {"step": labeller.rename(old, new)})

    @app.post("/several")
    def several(wanted: Annotated[bool, Body(embed=True)]) -> Any:
        labeller.several = wanted
        return reply()

    @app.post("/folder-labels")
    def take_folder_labels() -> Any:
        return reply(lambda: {"step": labeller.tell(views.offered())})


def _jpeg(side: int | None, picture: Picture) -> bytes:
    """Always made anew, so that nothing but a picture's pixels can leave the folder."""
    buffer = io.BytesIO()
    if side:
        picture.preview(side).save(buffer, "JPEG", quality=85)
    else:
        with decoding(picture.read(), picture.name) as decoded:
            decoded.image.save(buffer, "JPEG", quality=95, subsampling=0)
    return buffer.getvalue()
