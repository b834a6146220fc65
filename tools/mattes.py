"""Scores mattes against true alpha: `python -m tools.mattes FOLDER`, which holds `image/`, `alpha/` and `trimap/`.

The soft mask is its logits, from -1.5 to 1.5. Errors are times 1000.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from movos import Matting, SegmentedFrame, Segmenter
from movos.cli.main import plain_failures
from movos.compositing import OPAQUE, Matte, foreground, over
from movos.imaging import resize
from movos.io.images import images_by_stem, read_image

_FRAMES, _SHAPE, _EXPOSURES = 12, (480, 854), 4
_COLUMNS = ("mask", "soft mask", "matting")


def alphas_of(frame: SegmentedFrame) -> np.ndarray:
    """One for each of `_COLUMNS`."""
    return np.stack([frame.mask, (0.5 + frame.logits / 3).clip(0, 1), frame.matte.alpha / np.float32(OPAQUE)])


def moving_composite(image: np.ndarray, alpha: np.ndarray, scenery: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Frames with their alpha. The subject speeds up from rest, with motion blur, and the scenery pans."""
    levels = np.rint(alpha * OPAQUE).astype(np.uint16)
    layer = np.dstack([foreground(image, Matte(levels, levels)) * alpha[..., None], alpha])
    layer = resize(layer, (380, round(380 * image.shape[1] / image.shape[0])))
    scenery = resize(scenery[:, ::-1], (_SHAPE[0], _SHAPE[1] + 2 * _FRAMES))
    for index in range(_FRAMES):
        times = index + np.arange(_EXPOSURES) / (2 * _EXPOSURES)
        placements = [
            cv2.getRotationMatrix2D((0, 380), time / 3, 1) + np.array([[0, 0, 120 + time**2], [0, 0, 60]])
            for time in times
        ]
        seen = np.mean([cv2.warpAffine(layer, each, _SHAPE[::-1]) for each in placements], axis=0)
        colours = np.rint(seen[..., :3] / seen[..., 3:].clip(min=1e-6)).clip(0, 255).astype(np.uint8)
        behind = np.ascontiguousarray(scenery[:, 2 * index :][:, : _SHAPE[1]])
        yield over(colours, np.rint(seen[..., 3].clip(0, 1) * OPAQUE).astype(np.uint16), behind), seen[..., 3]


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.mattes", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--matting", default="matting", metavar="W")
    parser.add_argument("--moving", action="store_true", help="move each subject over the next picture, from its mask")
    options = parser.parse_args()
    with plain_failures():
        segmenter, matting = Segmenter(options.preset), Matting(weights=options.matting)
        files = list(images_by_stem(options.folder / "image").values())
        rows = []
        for file, following in zip(files, [*files[1:], files[0]], strict=True):
            truth, trimap = (read_image(options.folder / part / file.name)[..., 0] for part in ("alpha", "trimap"))
            alpha = truth / np.float32(255)
            if options.moving:
                images, alphas = zip(*moving_composite(read_image(file), alpha, read_image(following)), strict=True)
                results = matting.stream(segmenter.segment(images, mask=alphas[0] > 0.5))
                rows.append(_moving_errors(np.stack(list(map(alphas_of, results)), axis=1), np.stack(alphas)))
            else:
                (result,) = matting.stream(segmenter.segment(file))
                rows.append(np.abs(alphas_of(result) - alpha)[:, (trimap > 0) & (trimap < 255)].mean(1))
            print(f"{file.stem:10}", *(f"{1000 * each:9.1f}" for each in rows[-1]), flush=True)
        print(f"{'mean':10}", *(f"{1000 * each:9.1f}" for each in np.mean(rows, axis=0)))
        print(f"{'':10}", *(f"{each:>9}" for each in _COLUMNS * (1 + options.moving)))
        print("The mean absolute error" + (", and then dtSSD, within 10 pixels of the edge." * options.moving or "."))


def _moving_errors(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """dtSSD (Erofeev et al., 2015) is the root mean square of the error's change from one frame to the next."""
    square = np.ones((21, 21), np.uint8)
    band = np.stack([(cv2.dilate(each, square) > 0.01) & (cv2.erode(each, square) < 0.99) for each in truth])
    errors = found - truth
    changes = np.diff(errors, axis=1)[:, band[1:]]
    return np.concatenate([np.abs(errors)[:, band].mean(1), np.sqrt(np.square(changes).mean(1))])


if __name__ == "__main__":
    main()
