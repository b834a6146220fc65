"""From frames and their flow to foreground logits. Evaluation, the command line and the API all go through here."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from movos.inference.protocols import check_protocol, predict
from movos.inference.recipe import Recipe
from movos.inference.zoom import crop, zoom_window
from movos.media.pictures import resize
from movos.models.conversion import fitted_shape, mean_of_probabilities, to_batch, to_frame
from movos.models.motion_as_option import MotionAsOption
from movos.models.placement import inference_copy

# A frame and its flow picture, which is None where there is no motion to be had.
Shot = tuple[np.ndarray, np.ndarray | None]


@dataclass(frozen=True)
class Augmentation:
    """Test-time augmentation. Probabilities are averaged over `sizes`, or the recipe's size, and over flips."""

    sizes: Sequence[int] = ()
    flip: bool = False


class Predictor:
    def __init__(
        self,
        network: MotionAsOption,
        recipe: Recipe,
        device: torch.device,
        protocol: str = "selection",
        augmentation: Augmentation | None = None,
        precision: str = "auto",
    ) -> None:
        self.network = inference_copy(network, device, precision)
        self.recipe = recipe
        self.protocol = check_protocol(protocol)
        self.augmentation = augmentation or Augmentation()

    @property
    def needs_flow(self) -> bool:
        return self.protocol != "image"

    def stream(self, shots: Iterable[Shot]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each frame of one video with its (H, W) float32 logits, as soon as that frame has come in."""
        for image, flow in shots:
            yield image, self._frame(image, flow)

    def _frame(self, image: np.ndarray, flow: np.ndarray | None) -> np.ndarray:
        protocol, flow = ("image", image) if flow is None else (self.protocol, flow)
        logits = self._look(image, flow, protocol, self.augmentation.sizes or [self.recipe.size])
        if self.recipe.zoom_size and (window := zoom_window(logits, self.recipe.zoom_margin)):
            close = self._look(image[window], crop(flow, window, image.shape), protocol, [self.recipe.zoom_size])
            logits[window] += self.recipe.zoom_weight * (close - logits[window])
        return logits

    @torch.inference_mode()
    def _look(self, image: np.ndarray, flow: np.ndarray, protocol: str, sizes: Sequence[int]) -> np.ndarray:
        """Logits at the size of `image`."""
        outputs = []
        for size in sizes:
            inputs = self._input(image, image.shape, size), self._input(flow, image.shape, size)
            for mirrored, logits in enumerate(predict(self.network, *inputs, protocol, self.recipe)):
                outputs.append(to_frame(logits.flip(-1) if mirrored else logits, image.shape))
        return mean_of_probabilities(outputs)

    def _input(self, picture: np.ndarray, frame: tuple[int, ...], size: int) -> Tensor:
        if self.recipe.keep_aspect:
            picture = resize(picture, fitted_shape(frame, size))
        else:  # As the official code does it: bicubic, with no antialiasing and no clipping.
            picture = cv2.resize(picture.astype(np.float32), (size, size), interpolation=cv2.INTER_CUBIC)
        pictures = [picture, picture[:, ::-1]] if self.augmentation.flip else [picture]
        return to_batch(np.stack(pictures), like=next(self.network.parameters()))
