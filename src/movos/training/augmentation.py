"""Colour and geometric augmentation of a whole batch on its device, with kornia.

Each example brings its own random draws, which depend on its index and the seed alone. So a resumed run, and any
number of ranks, see the same batches. kornia's random modules would draw from torch's global generator instead.
"""

import torch
from kornia.enhance import adjust_gamma, adjust_saturation_with_gray_subtraction
from kornia.filters import filter2d
from kornia.geometry.transform import hflip, vflip, warp_affine
from torch import Tensor

Batch = dict[str, Tensor]
_BLUR_HEIGHT, _BLUR_WIDTH = 3, 7


def augment(batch: Batch) -> Batch:
    """Applies and removes the draws in a batch of uint8 images and masks. The rest keeps its names and layout."""
    batch = dict(batch)
    if "flips" in batch:
        flips = batch.pop("flips")
        for name in ("image", "flow", "mask", "ignored"):
            batch[name] = _flipped(batch[name], flips)
    if "affine" in batch:
        affines, shape = batch.pop("affine"), batch.pop("shape")[0].tolist()
        batch["images"] = _warped(batch["images"], affines, shape)
        batch["masks"] = _warped(batch["masks"][..., None], affines, shape)[..., 0]
        batch["guide"] = _warped(batch["guide"][..., None], affines[:, 1], shape)[..., 0]
    if "colour_jitter" in batch:
        name = "images" if "images" in batch else "image"
        batch[name] = _jittered(batch[name], batch.pop("colour_jitter"))
    return batch


def _flipped(images: Tensor, flips: Tensor) -> Tensor:
    """`images` are (B, H, W) or (B, H, W, 3), and `flips` (B, 2) bool: upside down, and mirrored."""
    planes = images.reshape(*images.shape[:3], -1).permute(0, 3, 1, 2).clone()
    for flip, chosen in zip((vflip, hflip), flips.T, strict=True):
        planes[chosen] = flip(planes[chosen])
    return planes.permute(0, 2, 3, 1).reshape(images.shape)


def _warped(images: Tensor, affines: Tensor, shape: list[int]) -> Tensor:
    planes = warp_affine(_to_planes(images), affines.reshape(-1, 2, 3), (shape[0], shape[1]))
    return _to_images(planes, like=images)


def _jittered(images: Tensor, draws: Tensor) -> Tensor:
    """`draws` are those of `draw_colour_jitter`, one row for each image."""
    gamma, gains, saturation, blur = draws.reshape(-1, 7).split([1, 3, 1, 2], dim=1)
    planes = adjust_gamma(_to_planes(images), gamma[:, 0])
    planes = (planes * gains[..., None, None]).clamp(0, 1)
    planes = adjust_saturation_with_gray_subtraction(planes, saturation[:, 0])
    if (is_blurred := (blur > 1).any(1)).any():
        width, height = blur[is_blurred].T[..., None, None]
        rows = torch.arange(_BLUR_HEIGHT, device=blur.device)[:, None] - _BLUR_HEIGHT // 2
        columns = torch.arange(_BLUR_WIDTH, device=blur.device) - _BLUR_WIDTH // 2
        boxes = (rows.abs() < height / 2) & (columns.abs() < width / 2)
        planes[is_blurred] = filter2d(planes[is_blurred], boxes.float(), normalized=True)
    return _to_images(planes, like=images)


def _to_planes(images: Tensor) -> Tensor:
    """(..., H, W, C) uint8 to (N, C, H, W) in [0, 1]."""
    return images.reshape(-1, *images.shape[-3:]).permute(0, 3, 1, 2) / 255


def _to_images(planes: Tensor, like: Tensor) -> Tensor:
    images = (255 * planes).round().to(torch.uint8).permute(0, 2, 3, 1)
    return images.reshape(*like.shape[:-3], *images.shape[1:]).contiguous()
