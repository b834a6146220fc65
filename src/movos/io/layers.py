"""A result's pixels for a file, in the source's own depth and colours where that file can hold them."""

from dataclasses import dataclass, replace

import numpy as np

from movos.colours import SCREEN, Colours, from_screen, to_screen
from movos.compositing import blurred_background, foreground, over, with_alpha
from movos.io.images import to_srgb
from movos.types import Frame, SegmentedFrame


@dataclass(frozen=True)
class Layers:
    """All that goes into one frame of an output.

    Args:
        original: the frame in 16 bits, if a cut-out is to be made of that.
        profile: the ICC profile of the frame's file.
        picture: the new background, as uint8 sRGB. If a cut-out `has_background` but this, it is the blurred scene.
    """

    result: SegmentedFrame
    style: str
    original: Frame | None = None
    profile: bytes | None = None
    has_background: bool = False
    picture: np.ndarray | None = None

    def for_video(self) -> Frame:
        # A video cannot hold an image's colour profile.
        converted = to_srgb(self._in_8_bits(), self.profile) if self.profile else None
        if converted is None and (original := self.original):
            return replace(self.result, image=self._cut_out(original.image, original.colours), colours=original.colours)
        return replace(self.result, image=self._in_8_bits() if converted is None else converted)

    def for_image(self, is_png: bool) -> np.ndarray:
        if self.style == "matte" and is_png:
            return self.result.matte.alpha
        if original := self.original:
            return self._cut_out(to_screen(original.image, original.colours), SCREEN)
        return self._in_8_bits()

    def _in_8_bits(self) -> np.ndarray:
        if self.has_background:
            return self._cut_out(self.result.unmultiplied(), SCREEN)
        return self.result.render(self.style)

    def _cut_out(self, pixels: np.ndarray, colours: Colours) -> np.ndarray:
        matte, is_deep = self.result.matte, pixels.dtype == np.uint16
        subject = foreground(pixels, matte)
        if not self.has_background:
            return with_alpha(subject, matte.alpha, colours.black)
        if self.picture is None:
            if (shown := self.result.alpha) is not None:
                # What the source hides must not show through the blur.
                pixels = over(pixels, shown * np.uint16(257), np.full_like(pixels, colours.black))
            return over(subject, matte.alpha, blurred_background(pixels, matte.coverage))
        converted = to_srgb(self.picture, self.profile, backwards=True)
        behind = self.picture if converted is None else converted
        return over(subject, matte.alpha, from_screen(behind, colours) if is_deep else behind)
