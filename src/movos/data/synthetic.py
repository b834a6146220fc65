"""A generated data set. It is drawn into the cache on first use, and then read like any other."""

import zlib
from pathlib import Path

import numpy as np

from movos.data.clips import Clip, Still, repacked_clip
from movos.data.scenes import draw_scene
from movos.files import fingerprint
from movos.media.picture_writer import write_mask
from movos.media.pictures import write_picture
from movos.metrics.scoring import SCORINGS

# Raise this when a change to the code changes what a scene looks like.
FORMAT_VERSION = 1


class SyntheticVideos:
    """Each `split` has clips of its own."""

    scoring = SCORINGS["davis16"]

    def __init__(
        self, cache: str | Path, split: str, clips: int = 8, frames: int = 12, size: int = 128, seed: int = 0
    ) -> None:
        self.root = Path(cache).expanduser() / "synthetic" / fingerprint(FORMAT_VERSION, frames, size, seed)
        self.names = [f"{split}{index:03d}" for index in range(clips)]
        self.frames, self.size, self.seed = frames, size, seed

    def load(self) -> list[Clip]:
        for name in self.names:
            # The last mask is written last, so it marks a whole clip.
            if not (self.root / "Annotations" / name / f"{self.frames - 1:05d}.png").is_file():
                rng = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
                for index, (image, mask) in enumerate(draw_scene(self.frames, self.size, rng)):
                    write_picture(self.root / "JPEGImages" / name / f"{index:05d}.jpg", image)
                    write_mask(self.root / "Annotations" / name / f"{index:05d}.png", mask)
        return [repacked_clip(self.root, name) for name in self.names]


class SyntheticStills:
    def __init__(self, cache: str | Path, count: int = 256, size: int = 128, seed: int = 0) -> None:
        self.videos = SyntheticVideos(cache, "still", count, 1, size, seed)

    def load(self) -> list[Still]:
        return [Still(clip.frames["00000"], clip.masks["00000"], reading="binary") for clip in self.videos.load()]
