"""Running a frozen trunk once for each view, instead of once for each time that the view is drawn."""

import copy
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from torch.utils.data import default_collate

from movos.data.examples import Draw, Example, ViewedExamples
from movos.data.views import View
from movos.errors import MovosError
from movos.files import fingerprint, replacing
from movos.io.images import encode_image
from movos.models.dinov2 import FrozenDinov2
from movos.models.network import to_batch
from movos.progress import track
from movos.runtime.devices import has_fast_bfloat16
from movos.training.augmentation import augment

# Raise this when a change to the code changes what a view looks like.
FORMAT_VERSION = 2
_SUFFIXES = {"image": ".jpg", "flow": ".jpg", "mask": ".png", "distractors": ".png"}
_BATCH = 4


class CachedExamples:
    """`examples`, each with its V views' features, as int8 `features` (V, h, w, C) times `feature_scale` (V, C)."""

    def __init__(self, examples: ViewedExamples, trunk: FrozenDinov2, cache: Path) -> None:
        self.examples, self.trunk = examples, trunk
        checksum = zlib.crc32(trunk.patches.weight.cpu().numpy().tobytes())
        self.folder = cache / "views" / fingerprint(FORMAT_VERSION, checksum, trunk.layers)

    @torch.inference_mode()
    def fill(self, count: int, device: torch.device) -> None:
        """Makes the views that the first `count` examples need and the cache lacks."""
        draws = dict.fromkeys(draw for index in range(count) for draw in self.examples.draws(index))
        missing = [draw for draw in draws if not self._path(draw).is_file()]
        trunk = copy.deepcopy(self.trunk).to(device)
        autocast = torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device))
        with ThreadPoolExecutor(_BATCH) as pool:
            for start in track(range(0, len(missing), _BATCH), "Caching views", unit="batch"):
                batch = missing[start : start + _BATCH]
                views = _augmented(list(pool.map(self.examples.render, batch)), device)
                images = to_batch(np.stack([view.image for view in views]), like=trunk.cls_token)
                with autocast:
                    features = torch.cat(trunk(images), dim=1).permute(0, 2, 3, 1).float().cpu().numpy()
                list(pool.map(self._store, batch, views, features))

    def __getitem__(self, index: int) -> Example:
        stored = [_read(self._path(draw)) for draw in self.examples.draws(index)]
        views = [View(*(_decode(each[name]) if name in each else None for name in _SUFFIXES)) for each in stored]  # type: ignore[arg-type]
        features = {name: np.stack([each[name] for each in stored]) for name in ("features", "feature_scale")}
        return self.examples.example(index, views) | features

    def _store(self, draw: Draw, view: View, features: np.ndarray) -> None:
        scale = np.abs(features).max(axis=(0, 1)).clip(1e-6) / 127
        stored = {"features": np.rint(features / scale).astype(np.int8, order="C"), "feature_scale": scale}
        for name, suffix in _SUFFIXES.items():
            if (image := getattr(view, name)) is not None:
                stored[name] = encode_image(image, suffix)
        with replacing(self._path(draw)) as scratch:
            scratch.write_bytes(save(stored | {"checksum": _checksum(stored)}))

    def _path(self, draw: Draw) -> Path:
        return self.folder / f"{self.examples.identify(draw)}.safetensors"


def _augmented(views: list[View], device: torch.device) -> list[View]:
    """The trunk must see the augmented image, so cached views are augmented before they are stored."""
    examples = []
    for view in views:
        flow = view.image if view.flow is None else view.flow
        arrays = {"image": view.image, "flow": flow, "mask": view.mask, "ignored": view.distractors}
        examples.append({name: np.array(array) for name, array in (arrays | view.augmentation).items()})
    batch = augment({name: tensor.to(device) for name, tensor in default_collate(examples).items()})
    columns = [batch[name].cpu().numpy() for name in ("image", "flow", "mask", "ignored")]
    return [
        View(image, None if view.flow is None else flow, mask, distractors)
        for view, image, flow, mask, distractors in zip(views, *columns, strict=True)
    ]


def _checksum(arrays: dict[str, np.ndarray]) -> np.ndarray:
    return np.array([zlib.crc32(arrays[name].data) for name in sorted(arrays)], np.uint32)


def _read(path: Path) -> dict[str, np.ndarray]:
    with suppress(SafetensorError, KeyError):
        stored = load_file(path)
        if np.array_equal(stored.pop("checksum"), _checksum(stored)):
            return stored
    path.unlink()
    raise MovosError(f"The cached view {path} was damaged, and has been removed. Go on with `movos resume`.")


def _decode(file: np.ndarray) -> np.ndarray:
    image = np.asarray(cv2.imdecode(file, cv2.IMREAD_UNCHANGED))
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if image.ndim == 3 else image
