"""The page's requests."""

import hashlib
import json
import shlex
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from movos.errors import MovosError
from movos.io.sources import open_source
from movos.ui.document import data_folder
from movos.ui.pictures import Painter
from movos.ui.project import Exporter, Project

MOST_UPLOAD_BYTES = 4 * 10**9
_STYLES = ("cutout", "matte", "overlay", "masks", "soft", "coco", "mot", "yolo")
_EDGE = ("grow", "shrink", "feather")


class Server:
    """It has one video open at a time, which all tabs share."""

    def __init__(self, exporter: Exporter, device: str = "auto", engine: str = "auto") -> None:
        self._exporter, self._runtime, self._painter = exporter, (device, engine), Painter(device, engine)
        self._opening = threading.Lock()
        self.project: Project | None = None

    def app(self, token: str) -> Starlette:
        routes = [
            Route("/api/state", lambda _: _json(self.project and self.project.state())),
            Route("/api/picture", self._picture),
            Route("/api/upload", self._upload, methods=["PUT"]),
            Route("/api/{action}", self._act, methods=["POST"]),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ]
        handlers: Any = dict.fromkeys((MovosError, OSError), lambda _, error: _json({"error": str(error)}, 400))
        return Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers=handlers)

    def open(self, path: Path) -> None:
        with self._opening:
            if self.project and self.project.path == path.expanduser().resolve():
                return
            if self.project and self.project.worker.running == "export":
                raise MovosError("An export is under way. Wait for it, or stop it.")
            earlier, self.project = self.project, Project(path, *self._runtime)
            if earlier:
                earlier.close()

    def close(self) -> None:
        if self.project:
            self.project.close()

    @property
    def _opened(self) -> Project:
        if self.project is None:
            raise MovosError("No video is open.")
        return self.project

    def _picture(self, request: Request) -> Response:
        project, given = self._opened, _Given(dict(request.query_params))
        index, edge = given("frame", int), [given(each, float, 0) for each in _EDGE]
        view, longest, behind = given("view", str), max(given("longest", int), 16), given("background", str, "blur")
        picture = self._painter.picture(project.reel[index], project.labels(index), view, longest, behind, edge)
        return Response(picture, media_type="image/jpeg", headers={"X-Marks": json.dumps(project.marks(index))})

    async def _act(self, request: Request) -> Response:
        try:
            given = _Given(dict(await request.json()))
        except (TypeError, ValueError) as error:
            raise MovosError("The request is not a JSON object.") from error
        answer = await run_in_threadpool(self._do, request.path_params["action"], given)
        return _json(answer or self._opened.state())

    def _do(self, action: str, given: "_Given") -> dict[str, str] | None:
        if action == "open":
            # A file manager's "copy as path" adds quotes.
            self.open(Path(given("path", str).strip().strip('"')))
            return None
        project = self._opened
        if given("video", str) != str(project.path):
            raise MovosError("Another tab has opened another video, so that was not done.")
        frame, object_id = given("frame", int, None), given("object", int, None)
        match action:
            case "click":
                project.click(
                    given("frame", int), object_id, given("x", float), given("y", float), given("excludes", bool)
                )
            case "prepare":
                project.prepare(given("frame", int), object_id)
            case "box":
                project.box(given("frame", int), object_id, given("corners", _corners))
            case "brush":
                project.brush(
                    given("frame", int), object_id, given("path", _path), given("width", float), given("erases", bool)
                )
            case "change_object":
                project.change_object(object_id, given("name", str, None), given("hidden", bool, None))
            case "remove":
                project.remove(object_id, frame)
            case "choose":
                project.choose(given("preset", str), given("first", int, None), given("last", int, None))
            case "add_object" | "find_main_object" | "undo" | "redo" | "propagate":
                getattr(project, action)()
            case "stop":
                project.worker.stop()
            case "command":
                return {"command": shlex.join(["movos", "segment", *project.command(self._output(given)[1])])}
            case "export":
                output, options = self._output(given)
                project.export(options, self._exporter, output)
            case _:
                raise MovosError(f"Unknown action {action}.")
        return None

    def _output(self, given: "_Given") -> tuple[Path, list[str]]:
        """An export's place and options. It lies beside the video, or for an upload where movos was started."""
        video, style = self._opened.path, given("style", str)
        if style not in _STYLES or not (name := given("output", str).strip()):
            raise MovosError("Choose a format, and name the output.")
        output = (Path.cwd() if video.is_relative_to(data_folder().resolve()) else video.parent) / Path(
            name
        ).expanduser()
        options = [f"--output={output}{'/' * name.endswith('/')}", f"--as={style}"]
        options += [f"--background={text}" for text in [given("background", str, "")] if text]
        options += [f"--{each}={pixels:g}" for each in _EDGE if (pixels := given(each, float, 0))]
        return output, options + ["--overwrite"] * given("overwrite", bool, False)

    async def _upload(self, request: Request) -> Response:
        """The copy is named by its content, so the same file finds its prompts again."""
        name = PureWindowsPath(request.query_params.get("name", "")).name.replace("\0", "").strip(". ") or "video"
        too_large = MovosError(f"{name} is larger than {MOST_UPLOAD_BYTES // 10**9} GB. Open it by its path instead.")
        if int(request.headers.get("content-length", 0)) > MOST_UPLOAD_BYTES:
            raise too_large
        (uploads := data_folder() / "uploads").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=uploads) as folder:
            scratch, digest = Path(folder) / name, hashlib.sha256()
            with scratch.open("wb") as file:
                async for chunk in request.stream():
                    if file.tell() + len(chunk) > MOST_UPLOAD_BYTES:
                        raise too_large
                    file.write(chunk)
                    digest.update(chunk)
            try:
                await run_in_threadpool(lambda: next(open_source(scratch).frames))
            except MovosError as error:
                raise MovosError(str(error).replace(str(scratch), name)) from error
            if not (path := uploads / digest.hexdigest()[:16] / name).exists():
                path.parent.mkdir(exist_ok=True)
                scratch.replace(path)
        await run_in_threadpool(self.open, path)
        return _json(self._opened.state())


class _Given:
    """A request's values, each converted as it is asked for."""

    _NEEDED: Any = object()

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    def __call__(self, key: str, convert: Callable[[Any], Any], default: Any = _NEEDED) -> Any:
        if (value := self._values.get(key)) is None:
            if default is self._NEEDED:
                raise MovosError(f"The request lacks {key}.")
            return default
        try:
            return convert(value)
        except (TypeError, ValueError, OverflowError) as error:
            raise MovosError(f"The request's {key} cannot be read.") from error


def _corners(values: Any) -> tuple[float, ...]:
    left, top, right, bottom = map(float, values)
    return left, top, right, bottom


def _path(values: Any) -> list[tuple[float, float]]:
    first, *others = ((float(x), float(y)) for x, y in values)
    return [first, *others]


def _json(value: object, status: int = 200) -> Response:
    # Starlette's own refuses the lone surrogates that stand for a file name's odd bytes.
    return Response(json.dumps(value), status, media_type="application/json")
