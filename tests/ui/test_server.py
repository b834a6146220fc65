"""The server's side: who gets in, what is refused, and what is kept."""

import http.client
import json
import time
from urllib.parse import urlsplit

import pytest
from support import ROOT

from movos import MovosError
from movos.ui.document import Document
from movos.ui.project import Project
from movos.ui.results import SOLVED, STALE


def ask(address, method, path, body=None, **headers):
    """`path` follows the token, unless it starts with a slash."""
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.netloc, timeout=120)
    body = json.dumps(body) if isinstance(body, dict) else body
    path = path if path.startswith("/") else parts.path + path
    connection.request(method, path, body, {key.replace("_", "-"): value for key, value in headers.items()})
    with connection.getresponse() as response:
        return response.status, response.read().decode(errors="replace")


def test_only_the_page_gets_in_and_bad_requests_change_nothing(serve, clip, tmp_path):
    address = serve(clip.path).address
    parts, video = urlsplit(address), {"video": str(clip.path)}
    assert (parts.hostname, ask(address, "GET", "")[0]) == ("127.0.0.1", 200)
    for path, headers in [
        ("/", {}),
        ("/api/state", {}),
        (f"{parts.path[:-2]}/api/state", {}),
        ("api/state", {"Host": f"example.org:{parts.port}"}),
        ("api/state", {"Origin": "http://example.org"}),
        ("api/state", {"Origin": "http://127.0.0.1:1"}),
    ]:
        assert ask(address, "GET", path, **headers)[0] == 403
    assert ask(address, "POST", "api/add_object", video, Origin="null")[0] == 403
    assert ask(address, "GET", "../server.py")[0] == ask(address, "GET", "%2e%2e/server.py")[0] == 404

    place = video | {"frame": 0, "object": 1, "excludes": False}
    for action, body, message in [
        ("click", "[", "not a JSON object"),
        ("click", place, "lacks x"),
        ("click", place | {"x": 900, "y": 5}, "outside the frame"),
        ("click", place | {"x": 5, "y": 5, "frame": 6}, "no frame 6"),
        ("click", place | {"x": 5, "y": 5, "object": 4}, "no object 4"),
        ("click", place | {"x": 5, "y": 5, "video": "other.mp4"}, "another video"),
        ("brush", place | {"path": [], "width": 3, "erases": False}, "path cannot be read"),
        ("choose", video | {"preset": "fast", "first": 4, "last": 2}, "end before it begins"),
        ("export", video | {"style": "overlay", "output": clip.path.name, "overwrite": True}, "is an input"),
        ("export", video | {"style": "cutout", "output": "a.mp4"}, "cannot hold"),
        ("open", {"path": str(tmp_path / "none.mp4")}, "no file or folder"),
    ]:
        status, text = ask(address, "POST", f"api/{action}", body)
        assert (status, message in text) == (400, True), text
    status, text = ask(address, "PUT", "api/upload?name=big.mp4", Content_Length=str(5 * 10**9))
    assert (status, "larger than 4 GB" in text) == (400, True)
    assert json.loads(ask(address, "GET", "api/state")[1])["revision"] == 0

    assert ask(address, "PUT", "api/upload?name=../../../out.mp4", clip.path.read_bytes())[0] == 200
    assert [each.parents[1].name for each in tmp_path.rglob("out.mp4")] == ["uploads"]


@pytest.fixture
def project(clip, tmp_path, monkeypatch):
    monkeypatch.setattr("movos.ui.document.data_folder", lambda: tmp_path / "data")
    yield (opened := Project(clip.path, engine="torch"))
    opened.close()


def finish(project):
    while not project.worker.job.is_over:
        time.sleep(0.02)
    assert not project.worker.job.has_failed, project.worker.job.message


def test_a_change_makes_only_the_frames_between_its_neighbours_stale(project):
    def paint(frame):
        project.brush(frame, 1, [(70 + 4 * frame, 70)], 50, erases=False)

    finish(project)
    assert project.results.stretches(1) == [(0, 6, SOLVED)]
    paint(1), paint(5)
    project.propagate()
    finish(project)
    paint(3)
    assert project.results.stretches(1) == [(0, 2, SOLVED), (2, 5, STALE), (5, 6, SOLVED)]
    with pytest.raises(MovosError, match="Frame 1 has a prompt"):
        project.choose("fast", 2, None)
    project.undo()
    assert [each.frame for each in Document.read(project.folder, project.size).prompts] == [1, 5]
    project.redo()
    assert project.state()["objects"][0]["prompts"] == [1, 3, 5]


def test_a_range_is_solved_alone_and_a_stopped_export_leaves_no_file(project, clip, tmp_path):
    from movos.cli.ui import exporter

    project.choose("fast", 2, 3)
    finish(project)
    assert [each for each in project.results.stretches(1) if each[2] == SOLVED] == [(2, 4, SOLVED)]
    with project._editing:
        project.export([f"--output={tmp_path}/out/a.mp4"], lambda arguments: exporter([], arguments), tmp_path)
        project.worker.stop()
    finish(project)
    assert not list(tmp_path.glob("out/*"))
    with pytest.raises(MovosError, match="open in another"):
        Project(clip.path)


def test_a_page_of_format_1_opens():
    document = Document.read(ROOT / "tests/fixtures/page", (340, 192))
    assert (document.names, document.hidden, document.part) == ({1: "Main object", 2: "Dog"}, {2}, (1, None))
    assert (document.preset, document.is_automatic, document.prompts[0].points) == ("best", True, ((70, 70),))
