"""`movos ui` on ten minutes of 1080p, through the requests that its page makes. The browser's own time is left out."""

import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from urllib.request import urlopen

import av
import cv2
import numpy as np
import psutil

from movos.api import Segmenter
from movos.io.video_writer import write_video
from tools.bench.tasks import first_frames

_SECONDS, _SHOWN_SIDE = 600, 1088


def time_page(clip: Path, count: int, device: str, folder: Path) -> dict[str, tuple[float, str]]:
    """Each figure with its unit. The first `count` frames are looped, so a keyframe comes at least that often."""
    video = _long_video(clip, count, folder)
    first = next(Segmenter(device=device).segment(first_frames(video, 2)))
    depths = cv2.distanceTransform(first.mask.view(np.uint8), cv2.DIST_L2, 3)
    y, x = map(int, np.unravel_index(depths.argmax(), depths.shape))
    command = [sys.executable, "-m", "movos", "ui", str(video), "--no-browser", "--device", device]
    environment, began = os.environ | {"XDG_DATA_HOME": str(folder)}, time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment) as server:
        assert server.stdout is not None
        page = _Page(server.stdout.readline().decode().strip(), video)
        try:
            page.show(0)
            figures = {"from the start to the first frame": (1000 * (time.perf_counter() - began), "ms")}
            return figures | _time_requests(page, count, (x, y), psutil.Process(server.pid))
        finally:
            server.terminate()


def _time_requests(page: "_Page", count: int, point: tuple[int, int], server: psutil.Process) -> dict[str, Any]:
    while ((state := page.act("change_object", object=1))["job"]["frame"] or 0) < count and not state["job"]["is_over"]:
        time.sleep(0.2)
    targets = np.random.default_rng(0).integers(state["count"] - 1, size=(2, 12)).tolist()
    busy = [_milliseconds(partial(page.show, each)) for each in targets[0]]

    def click(frame: int, shift: int) -> None:
        page.act("click", frame=frame, object=1, x=point[0] + shift, y=point[1], excludes=shift > 0)
        page.show(frame)

    clicks = []
    for turn, frame in enumerate(range(0, state["count"] - 1, state["count"] // count // 8 * count)):
        page.show(frame)
        if turn % 2:
            page.act("prepare", frame=frame, object=1)
        clicks.append([_milliseconds(partial(click, frame, shift)) for shift in (0, 3)])
    page.act("stop")
    time.sleep(2)
    idle = [_milliseconds(partial(page.show, each)) for each in targets[1]]
    playing = sum(_milliseconds(partial(page.show, each)) for each in range(1, count))
    firsts, further = zip(*clicks[1:], strict=True)  # The very first loads the network.
    return {
        "a jump, median": (median(idle), "ms"),
        "a jump, worst of 12": (max(idle), "ms"),
        "a jump while it tracks, median": (median(busy), "ms"),
        "a first click's mask while it tracks": (median(firsts[1::2]), "ms"),
        "the same, once the page has rested on that frame": (median(firsts[::2]), "ms"),
        "a further click's": (median(further), "ms"),
        "playing solved frames": (1000 * (count - 1) / playing, "frames a second"),
        "the server's memory by then": (server.memory_info().rss / 1e6, "MB"),
    }


class _Page:
    def __init__(self, address: str, video: Path) -> None:
        self._address, self._video = address, str(video.resolve())

    def show(self, frame: int) -> None:
        with urlopen(f"{self._address}api/picture?frame={frame}&view=overlay&longest={_SHOWN_SIDE}") as response:
            response.read()

    def act(self, action: str, **values: object) -> Any:
        with urlopen(f"{self._address}api/{action}", json.dumps({"video": self._video} | values).encode()) as response:
            return json.load(response)


def _milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def _long_video(clip: Path, count: int, folder: Path) -> Path:
    source = first_frames(clip, count)
    enlarged = (replace(each, image=cv2.resize(each.image, (1920, 1080))) for each in source.frames)
    write_video(folder / "short.mp4", replace(source, video=None), enlarged)
    with av.open(str(path := folder / "long.mp4"), "w") as output:
        stream = None
        for loop in itertools.count():
            with av.open(str(folder / "short.mp4")) as short:
                own: Any = short.streams.video[0]
                stream = stream or output.add_stream_from_template(own)
                if loop * own.duration * own.time_base >= _SECONDS:
                    break
                for packet in (each for each in short.demux(own) if each.size):
                    packet.pts, packet.dts = (each + loop * own.duration for each in (packet.pts, packet.dts))
                    packet.stream = stream
                    output.mux(packet)
    return path
