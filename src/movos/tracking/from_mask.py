"""Following the objects that a user marked in one frame."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from movos.errors import MovosError
from movos.media.given_mask import check_fits
from movos.media.segmentation import Segmentation
from movos.media.windows import bounding_box
from movos.tracking.pursuit import Pursuit, View
from movos.tracking.sam import Sam
from movos.tracking.spool import open_spool
from movos.tracking.track import ABSENT


def follow_mask(sam: Sam, images: Iterable[np.ndarray], labels: np.ndarray, given: int = 0) -> Iterator[Segmentation]:
    """`labels` are the (H, W) object ids of frame `given`. The frames before it are followed backwards."""
    images, ids = iter(images), np.unique(labels[labels > 0]).tolist()
    with open_spool() as earlier, open_spool() as results:
        for index, image in enumerate(islice(images, given)):
            earlier[index] = image
        if (marked := next(images, None)) is None:
            if given:
                raise MovosError(f"The mask is for frame {given}, but the last frame is {max(earlier, default=-1)}.")
            return
        check_fits(labels, marked)
        box = bounding_box(labels > 0)
        window, features = View.of(sam, marked, box)
        references = [[sam.reference(given, features, labels[window] == each)] for each in ids]
        backward = Pursuit(sam, references, box)
        for index in reversed(range(given)):
            results[index] = backward.step(index, earlier[index])
        for index in range(given):
            yield results[index].on(earlier[index], ids)
    yield Segmentation(marked, np.where(labels > 0, -ABSENT, ABSENT), object_ids=labels if len(ids) > 1 else None)
    forward = Pursuit(sam, references, box)
    for index, image in enumerate(images, start=given + 1):
        yield forward.step(index, image).on(image, ids)
