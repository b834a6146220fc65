"""From any method's masks to mattes, at the source's resolution."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from movos.compositing import OPAQUE, Matte, cell_size, local_mean
from movos.errors import MovosError
from movos.flow.estimators import Dis
from movos.flow.fields import resize_flow, warp
from movos.imaging import bounding_box, limit_side
from movos.models.matting_guide import BAND, in_cells, side_colours, signed_distance
from movos.models.weights import open_model
from movos.parallel import in_batches
from movos.runtime.program import Runner
from movos.runtime.runtime import Runtime
from movos.types import SegmentedFrame

# In cells. The network sees tiles of one size, so that one compiled graph serves every frame.
_TILE, _OVERLAP, _STRIDE, _STRIP = 128, 16, 8, 32
# A speck or a pinhole has fewer cells than this, and less than this share of its object.
_SPECK, _SPECK_SHARE = 60, 0.003
# The earlier frames' share in an edge, and how far off, in cells and in levels of colour, they stop counting.
_MEMORY, _JITTER, _CHANGE = 0.65, 4.0, 24.0
# A cell whose alpha is within this of 0 or 1 joins nothing to the edge.
_FAINT = 0.08
# The reach grows to the whole band as the contrast between the sides grows between these multiples of a side's spread.
_LEAST_REACH, _CLEARNESS, _NOISE = 2.5, (2, 4.5), 4
_MOST_EDGE = 1000


@dataclass(frozen=True)
class Matting:
    """Finds each pixel's coverage in a band around a mask's edge. It depends on the frames and their `labels` alone.

    Args:
        grow, shrink, feather: in pixels. They change the matte's edge, in this order.
        weights, device, engine: of the matting network, as for `Segmenter`.

    Example:
        >>> for frame in Matting(feather=2).stream(Segmenter().segment("clip.mp4")):
        ...     rgba = frame.render("cutout")
    """

    grow: float = 0
    shrink: float = 0
    feather: float = 0
    weights: str | Path = "matting"
    device: str = "auto"
    engine: str = "auto"

    def __post_init__(self) -> None:
        for name in ("grow", "shrink", "feather"):
            if not 0 <= (pixels := getattr(self, name)) <= _MOST_EDGE:
                raise MovosError(f"An edge cannot {name} by {pixels:g} pixels. Give 0 to {_MOST_EDGE}.")

    def __call__(self, frame: SegmentedFrame) -> Matte:
        """Of one frame by itself."""
        return self._matte(_Guide.of(frame), frame)

    def stream(self, frames: Iterable[SegmentedFrame]) -> Iterator[SegmentedFrame]:
        """The same frames, whose mattes are steadied by those before. Each is computed when it is asked for."""
        previous = None
        for frame in frames:
            previous = _Guide.of(frame).steadied_by(previous)
            yield replace(frame, matting=partial(self._matte, previous))

    def _matte(self, guide: "_Guide", frame: SegmentedFrame) -> Matte:
        coverage = _moved_edge(self._coverage(guide, frame.image), cv2.dilate, self.grow)
        alpha = _moved_edge(coverage, cv2.erode, self.shrink)
        if self.feather:
            alpha = cv2.GaussianBlur(alpha, (0, 0), self.feather / 2)
        if frame.alpha is not None:
            alpha = np.minimum(alpha, frame.alpha * np.uint16(257))
        return Matte(alpha, coverage)

    def _coverage(self, guide: "_Guide", image: np.ndarray) -> np.ndarray:
        cell, (height, width) = cell_size(image.shape), image.shape[:2]
        solid = (guide.distance > 0) * np.uint16(OPAQUE)
        coverage = cv2.resize(solid, None, fx=cell, fy=cell, interpolation=cv2.INTER_NEAREST)
        if (box := bounding_box(guide.band)) is not None:
            rows, columns = (_tiled_span(box[axis], box[axis + 2], solid.shape[axis]) for axis in (0, 1))
            part = _Guide(guide.cells[rows, columns], guide.distance[rows, columns])
            pixels = np.s_[cell * rows.start : cell * rows.stop, cell * columns.start : cell * columns.stop]
            _apply(self._maps(part), part, _padded(image[pixels], coverage[pixels].shape), coverage[pixels])
        return coverage[:height, :width]

    def _maps(self, guide: "_Guide") -> np.ndarray:
        """The network's (4, h, w) maps, blended from the tiles that the band passes through."""
        maps, weights = np.zeros((4, *guide.distance.shape), np.float32), np.full(guide.distance.shape, 1e-9, "f4")
        run, batch_size = _network(self.weights, self.device, self.engine)
        colours = side_colours(guide.cells, guide.distance)
        starts, band = map(_tile_starts, guide.distance.shape), guide.band
        tiles = [np.s_[top : top + _TILE, left : left + _TILE] for top, left in itertools.product(*starts)]
        for batch in in_batches((each for each in tiles if band[each].any()), batch_size):
            filled = [batch[slot % len(batch)] for slot in range(batch_size)]
            halves = [tuple(slice(side.start // 2, side.stop // 2) for side in each) for each in filled]
            (outputs,) = run(
                np.stack([guide.distance[each][None] for each in filled]),
                np.stack([guide.cells[each] for each in filled]),
                np.stack([colours[each] for each in halves]),
            )
            for tile, output in zip(batch, outputs, strict=False):
                maps[:, tile[0], tile[1]] += _tile_weights() * output
                weights[tile] += _tile_weights()
        return maps / weights


@cache
def _network(weights: str | Path, device: str, engine: str) -> tuple[Runner, int]:
    if (model := open_model(weights)).role != "matting":
        raise MovosError(f"{weights} holds a {model.kind} network. For mattes, give the weights of +exp=matting.")
    # In bfloat16, soft edges would show bands.
    runtime = Runtime(device, "float32", engine)
    return runtime.load(model.program(features=1), min(runtime.workers, 2)), runtime.batch_size


class _Guide(NamedTuple):
    """A frame in cells, with the distance to its mask's edge. Both are padded to at least one tile."""

    cells: np.ndarray
    distance: np.ndarray

    @classmethod
    def of(cls, frame: SegmentedFrame) -> "_Guide":
        cell = cell_size(frame.image.shape)
        shape = tuple(max(_TILE, _STRIDE * math.ceil(side / cell / _STRIDE)) * cell for side in frame.image.shape[:2])
        labels = _padded(frame.labels, shape)
        share = in_cells(cv2.compare(labels, 0, cv2.CMP_GT), cell)  # type: ignore[call-overload]
        share = _cleaned(share, np.ascontiguousarray(labels[cell // 2 :: cell, cell // 2 :: cell]))
        return cls(in_cells(_padded(frame.image, shape), cell), signed_distance(share))

    @property
    def band(self) -> np.ndarray:
        return np.abs(self.distance) < BAND

    def steadied_by(self, previous: "_Guide | None") -> "_Guide":
        """Averages out the mask's jitter, where flow explains the change. An edge that has really moved is left."""
        if previous is None or previous.cells.shape != self.cells.shape or (box := bounding_box(self.band)) is None:
            return self
        top, left, bottom, right = box.astype(int)
        region = np.s_[top:bottom, left:right]
        cells, distance = self.cells[region], self.distance.copy()
        earlier, half = previous.cells[region], max(cells.shape[:2]) // 2
        flow = resize_flow(Dis().field(limit_side(cells, half), limit_side(earlier, half)), cells.shape)
        change = cv2.cvtColor(cv2.absdiff(warp(earlier, flow), cells), cv2.COLOR_RGB2GRAY)
        is_same = (1 - cv2.blur(change, (5, 5)) / np.float32(_CHANGE)).clip(min=0)
        offset = warp(previous.distance[region], flow) - distance[region]
        is_jitter = (2 - np.abs(offset) / (_JITTER / 2)).clip(0, 1)
        distance[region] += _MEMORY * is_same * is_jitter * offset * self.band[region]
        return _Guide(self.cells, distance)


def _padded(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    rows, columns = shape[0] - array.shape[0], shape[1] - array.shape[1]
    return cv2.copyMakeBorder(array, 0, rows, 0, columns, cv2.BORDER_REPLICATE) if rows or columns else array


def _cleaned(share: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A mask's uint8 share of each cell, without specks, pinholes, or seams where objects touch."""
    areas = cv2.calcHist([labels], [0], None, [256], [0, 256]).ravel()
    areas[0], disc = 0, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    if np.count_nonzero(areas) > 1:
        # Less 1, the background wraps round to the highest value.
        objects_meet = cv2.dilate(labels, disc) > cv2.erode(labels - np.uint8(1), disc).astype(np.int16) + 1
        share = np.where(objects_meet, cv2.morphologyEx(share, cv2.MORPH_CLOSE, disc), share)
    for patches, level in ((share > 0, 0), (share < 255, 255)):
        _, numbers, stats, _ = cv2.connectedComponentsWithStats(patches.view(np.uint8))
        for number in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] < _SPECK) + 1:
            left, top, width, height, area = stats[number]
            around = np.s_[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]
            if area < _SPECK_SHARE * (areas[labels[around].max()] or areas.max()):
                share[around][numbers[around] == number] = level
    return share


def _tiled_span(low: float, high: float, length: int) -> slice:
    """From `low` to `high` along one axis, widened to the network's coarsest grid and to at least one tile."""
    start = min(int(low) // _STRIDE * _STRIDE, length - _TILE)
    return slice(start, max(math.ceil(high / _STRIDE) * _STRIDE, start + _TILE))


def _tile_starts(length: int) -> list[int]:
    count = 1 + math.ceil((length - _TILE) / (_TILE - _OVERLAP))
    return (_STRIDE * np.linspace(0, (length - _TILE) // _STRIDE, count).round().astype(int)).tolist()


@cache
def _tile_weights() -> np.ndarray:
    ramp = np.minimum(np.arange(_TILE, dtype=np.float32) + 0.5, _OVERLAP) ** 2
    return np.outer(*[np.minimum(ramp, ramp[::-1])] * 2)


def _apply(maps: np.ndarray, guide: _Guide, image: np.ndarray, alpha: np.ndarray) -> None:
    """Writes the uint16 `alpha` that the maps give the image's own pixels, in strips that stay in the CPU's cache."""
    maps[:3] /= 255
    cell, freedom = len(image) // len(guide.cells), _freedom(maps, guide)
    band = freedom > 0
    maps *= freedom
    maps[3] += (1 - freedom) * (guide.distance > 0)
    for top in range(0, len(band), _STRIP):
        rows = slice(max(top - 1, 0), min(top + _STRIP + 1, len(band)))
        if not len(columns := np.flatnonzero(band[rows].any(0))):
            continue
        left, right = max(columns[0] - 1, 0), min(columns[-1] + 2, band.shape[1])
        pixels = image[cell * rows.start : cell * rows.stop, cell * left : cell * right]
        *slopes, total = (cv2.resize(each[rows, left:right], pixels.shape[1::-1]) for each in maps)
        for slope, plane in zip(slopes, cv2.split(pixels), strict=True):
            total += slope * plane
        # The last hundredth on either side is noise, which would show as a haze.
        levels = ((total - 0.01) * np.float32(OPAQUE / 0.98)).clip(0, OPAQUE)[cell * (top - rows.start) :]
        alpha[cell * top : cell * (top + _STRIP), cell * left : cell * right] = levels[: cell * _STRIP]


def _freedom(maps: np.ndarray, guide: _Guide) -> np.ndarray:
    """How far each cell may differ from the mask. No wisp may float by itself, and no hole may open inside."""
    alpha = maps[3] + sum(slope * plane for slope, plane in zip(maps[:3], cv2.split(guide.cells), strict=True))
    band, is_inside = guide.band, guide.distance > 0
    wisps = _joined_to(is_inside, band & (alpha > _FAINT)) & ~is_inside
    gaps = _joined_to(~is_inside, band & (alpha < 1 - _FAINT)) & is_inside
    is_free = cv2.dilate((wisps | gaps | (np.abs(guide.distance) < 1)).view(np.uint8), np.ones((3, 3), np.uint8))
    reach = _reach(alpha, guide)
    return is_free * ((reach - np.abs(guide.distance)) / (1 + reach / 5)).clip(0, 1)


def _reach(alpha: np.ndarray, guide: _Guide) -> np.ndarray:
    """How far from the edge colour can be trusted. On a busy side, any speck may have the other side's colour."""
    cells, distance, alpha = (each[1::2, 1::2].astype(np.float32) for each in (guide.cells, guide.distance, alpha))
    moments, sides = np.dstack([cells, np.einsum("hwc,hwc->hw", cells, cells)]), []
    for sign, is_pure in ((1, alpha > 1 - _FAINT), (-1, alpha < _FAINT)):
        # Hair and gaps would make a plain side look busy, so only the cells that the network finds pure count.
        weights = (sign * distance / 4).clip(0, 1) ** 2 * (is_pure | (np.abs(distance) >= BAND))
        shares = in_cells(weights, 2)
        pooled = in_cells(moments * weights[..., None], 2) / (shares[..., None] + 1e-9)
        sides.append(np.dstack([local_mean(pooled[..., :3], shares), local_mean(pooled[..., 3], shares)]))
    contrast = np.linalg.norm((sides[0] - sides[1])[..., :3], axis=2)
    spreads = [np.sqrt(np.abs(each[..., 3] - np.square(each[..., :3]).sum(2))) + _NOISE for each in sides]
    inner, outer = (
        cv2.resize(
            np.interp(contrast / each, _CLEARNESS, (_LEAST_REACH, BAND)).astype("f4"), guide.distance.shape[::-1]
        )
        for each in spreads
    )
    return np.where(guide.distance > 0, inner, outer)


def _joined_to(anchor: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The bool `anchor`, and those of the `others` that are connected to it."""
    count, patches = cv2.connectedComponents((anchor | others).view(np.uint8), connectivity=4)
    is_joined = np.zeros(count, bool)
    is_joined[patches[anchor]] = True
    return is_joined[patches]


def _moved_edge(alpha: np.ndarray, move: Callable[..., np.ndarray], pixels: float) -> np.ndarray:
    """Crosses and squares in turn make an octagon, which is near enough to a disc, and far quicker."""
    for step in range(math.ceil(pixels)):
        moved = move(alpha, cv2.getStructuringElement(cv2.MORPH_RECT if step % 2 else cv2.MORPH_CROSS, (3, 3)))
        share = min(pixels - step, 1)
        alpha = moved if share == 1 else cv2.addWeighted(moved, share, alpha, 1 - share, 0)
    return alpha
