"""A video's colours: as a player shows them on an ordinary screen, and as the file has them."""

from functools import cache
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from movos.errors import BrokenInputError

# The numbers of colour tags are those of ITU-T H.273.
RGB, BT709, YCGCO = 0, 1, 8
_UNSPECIFIED, _BT601, _LINEAR, _PQ, _HLG = (0, 2, 3), 6, 8, 16, 18
# For each matrix, its name in PyAV, and the shares of red and of blue in luma.
_MATRICES = {
    BT709: ("ITU709", 0.2126, 0.0722),
    4: ("FCC", 0.30, 0.11),
    5: ("ITU601", 0.299, 0.114),
    _BT601: ("ITU601", 0.299, 0.114),
    7: ("SMPTE240M", 0.212, 0.087),
    9: ("BT2020", 0.2627, 0.0593),
}
# From linear light in BT.2020's primaries, and in those of Display P3, to BT.709's.
_TO_BT709 = {
    9: np.array([[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]]),
    12: np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0982]]),
}
# Linear light is held in 16 bits, with room for four times paper white.
_WHITE = 2**14
_KNEE = 0.85


class Colours(NamedTuple):
    """What a picture's three channels mean. With any `matrix` but `RGB`, they are Y'CbCr in the limited range."""

    matrix: int = RGB
    primaries: int = BT709
    transfer: int = BT709

    @property
    def suit_any_screen(self) -> bool:
        return self.transfer not in {_LINEAR, _PQ, _HLG} and self.primaries not in _TO_BT709

    @property
    def black(self) -> tuple[int, int, int]:
        """In 16 bits."""
        return (0, 0, 0) if self.matrix == RGB else (16 << 8, 128 << 8, 128 << 8)


SCREEN = Colours()


class Converter:
    """Every frame comes out `width` by `height`, as a stream may change its resolution or its tags midway."""

    def __init__(self, width: int, height: int, source: object) -> None:
        self.width, self.height, self.source = width, height, source
        self.reformatters = {pixels: VideoReformatter() for pixels in ("rgb24", "rgba", "rgb48le", "yuv444p16le")}

    def shown(self, frame: av.VideoFrame) -> np.ndarray:
        """(H, W, 3) uint8 RGB in BT.709."""
        colours = self._colours(frame)
        if colours.suit_any_screen:
            return self._convert(frame, "rgb24")
        # Not FFmpeg's conversion: it either clips all above paper white, or turns white to grey.
        return _tone_mapped(self._convert(frame, "rgb48le"), colours, np.uint8)

    def alpha(self, frame: av.VideoFrame) -> np.ndarray | None:
        """(H, W) uint8, or None if the frame is opaque."""
        if not (frame.format.has_palette or any(channel.is_alpha for channel in frame.format.components)):
            return None
        alpha = cv2.extractChannel(self._convert(frame, "rgba"), 3)
        return alpha if alpha.min() < 255 else None

    def original(self, frame: av.VideoFrame) -> tuple[np.ndarray, Colours]:
        """(H, W, 3) uint16 with the file's own levels, those beyond white too."""
        colours = self._colours(frame)
        if colours.matrix == RGB:
            return self._convert(frame, "rgb48le"), colours
        matrix = _MATRICES[colours.matrix][0]
        return self._convert(frame, "yuv444p16le", dst_colorspace=matrix, dst_color_range="MPEG"), colours

    def _colours(self, frame: av.VideoFrame) -> Colours:
        tags = (BT709 if tag in _UNSPECIFIED else tag for tag in (frame.color_primaries, frame.color_trc))
        if frame.format.is_rgb or frame.format.has_palette or len(frame.format.components) < 3:
            return Colours(RGB, *tags)
        if frame.colorspace in _UNSPECIFIED:
            # Players take high definition for BT.709 where the file does not say, while FFmpeg takes BT.601.
            return Colours(BT709 if frame.width >= 1280 or frame.height > 576 else _BT601, *tags)
        if frame.colorspace not in _MATRICES:
            raise BrokenInputError(
                f"{self.source} has the colour matrix {frame.colorspace} of H.273, which FFmpeg cannot convert. "
                "Export it in BT.709 or BT.2020."
            )
        return Colours(frame.colorspace, *tags)

    def _convert(self, frame: av.VideoFrame, pixels: str, **options: Any) -> np.ndarray:
        if (matrix := self._colours(frame).matrix) != RGB:
            options["src_colorspace"] = _MATRICES[matrix][0]
        # Without the second flag, 10-bit video comes out a level darker.
        options["interpolation"] = Interpolation.BICUBIC | Interpolation.FULL_CHR_H_INT
        return self.reformatters[pixels].reformat(frame, self.width, self.height, pixels, **options).to_ndarray()


def to_screen(image: np.ndarray, colours: Colours) -> np.ndarray:
    """From uint16 values in a video's own `colours`, to uint16 RGB in BT.709."""
    signal = image if colours.matrix == RGB else from_ycbcr(image, colours.matrix)
    return signal if colours.suit_any_screen else _tone_mapped(signal, colours, np.uint16)


def _tone_mapped(signal: np.ndarray, colours: Colours, depth: Any) -> np.ndarray:
    to_light, to_levels = _tables(colours.transfer, depth)
    light = cv2.transform(cv2.LUT(signal, to_light), _TO_BT709.get(colours.primaries, np.eye(3)))
    return cv2.LUT(light, to_levels)


def from_screen(image: np.ndarray, colours: Colours) -> np.ndarray:
    """From uint8 RGB in BT.709, to the uint16 values that look the same in a video's own `colours`."""
    signal = image * np.uint16(257)
    if not colours.suit_any_screen:
        to_light, to_levels = _tables(colours.transfer, np.uint8)
        # White stays paper white, where the way back has room for highlights.
        light_of = np.searchsorted(to_levels, np.arange(256)).clip(max=_WHITE).astype(np.uint16)
        light = cv2.transform(light_of[image], np.linalg.inv(_TO_BT709.get(colours.primaries, np.eye(3))))
        signal = (
            np.searchsorted(to_light, np.arange(2**16))
            .clip(max=2**16 - 1)
            .astype(np.uint16)
            .take(np.asarray(light, int))
        )
    return signal if colours.matrix == RGB else to_ycbcr(signal, colours.matrix)


def over_black(image: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """What is transparent may still hold colours, which nobody was meant to see."""
    return cv2.multiply(image, cv2.merge([alpha] * 3), scale=1 / 255)


def to_ycbcr(rgb: np.ndarray, matrix: int) -> np.ndarray:
    """Both are (H, W, 3) uint16. FFmpeg's own conversion in 16 bits misses white by a level in 255."""
    return cv2.transform(rgb, _rgb_to_ycbcr(matrix)[:3])


def from_ycbcr(ycbcr: np.ndarray, matrix: int) -> np.ndarray:
    return cv2.transform(ycbcr, np.linalg.inv(_rgb_to_ycbcr(matrix))[:3])


def _rgb_to_ycbcr(matrix: int) -> np.ndarray:
    """The 4x4 affine map."""
    _, red, blue = _MATRICES[matrix]
    luma = np.array([red, 1 - red - blue, blue])
    blue_difference, red_difference = ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)
    affine = np.eye(4)
    affine[:3, :3] = np.array([219 * luma, 224 * blue_difference, 224 * red_difference]) * 256 / 65535
    affine[:3, 3] = Colours(matrix).black
    return affine


@cache
def _tables(curve: int, depth: Any) -> tuple[np.ndarray, np.ndarray]:
    """From a 16-bit signal to linear light (ITU-R BT.2100), and from that to levels. Paper white is BT.2408's."""
    signal, gamma = np.linspace(0, 1, 2**16), 2.4
    if curve == _PQ:
        root = signal ** (1 / 78.84375)
        light = 10_000 / 203 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
    elif curve == _HLG:
        # This is the scene's light, to which a screen adds a gamma of 1.2.
        scene = np.where(signal < 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        light, gamma = scene / 0.265, gamma / 1.2
    elif curve == _LINEAR:
        light = signal
    else:
        light = signal**gamma
    screen = (np.arange(2**16) / _WHITE) ** (1 / gamma)
    if curve in {_PQ, _HLG}:
        # Highlights are bent to fit, and all that is darker keeps its level.
        above = (screen - _KNEE).clip(0)
        screen = screen - above + above / (1 + above / (1 - _KNEE))
    to_light = np.rint(light * _WHITE).clip(0, 2**16 - 1).astype(np.uint16)
    return to_light, np.rint(np.iinfo(depth).max * screen.clip(0, 1)).astype(depth)
