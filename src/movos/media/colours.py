"""From a decoded frame to the size and the colours that a player shows on an ordinary screen."""

from functools import cache

import av
import cv2
import numpy as np

# The numbers of colour tags are those of ITU-T H.273.
_UNSPECIFIED, _PQ, _HLG = 2, 16, 18
# From linear light in BT.2020's primaries, and in those of Display P3, to BT.709's.
_TO_BT709 = {
    9: np.array([[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]]),
    12: np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0982]]),
}
# Linear light is held in 16 bits, with room for four times paper white.
_WHITE = 2**14
_KNEE = 0.85


class ToRgb:
    """Every frame comes out `width` by `height`, as a stream may change its resolution or its tags midway."""

    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self.reformatter = av.video.reformatter.VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        if frame.color_trc not in {_PQ, _HLG} and frame.color_primaries not in _TO_BT709:
            return self._signal(frame, "rgb24")
        # Not FFmpeg's conversion: it either clips all above paper white, or turns white to grey.
        to_light, to_screen = _tables(frame.color_trc)
        light = cv2.LUT(self._signal(frame, "rgb48le"), to_light)
        return cv2.LUT(cv2.transform(light, _TO_BT709.get(frame.color_primaries, np.eye(3))), to_screen)

    def _signal(self, frame: av.VideoFrame, pixels: str) -> np.ndarray:
        # Players take high definition for BT.709 where the file does not say, while FFmpeg takes BT.601.
        is_hd = frame.width >= 1280 or frame.height > 576
        matrix = "ITU709" if frame.colorspace == _UNSPECIFIED and is_hd else None
        options = {"src_colorspace": matrix, "interpolation": "BICUBIC"}
        rgb = self.reformatter.reformat(frame, self.width, self.height, pixels, **options)  # type: ignore[arg-type]
        return rgb.to_ndarray()


@cache
def _tables(curve: int) -> tuple[np.ndarray, np.ndarray]:
    """From a 16-bit signal to linear light (ITU-R BT.2100), and from that to 8 bits. Paper white is BT.2408's."""
    signal, gamma = np.linspace(0, 1, 2**16), 2.4
    if curve == _PQ:
        root = signal ** (1 / 78.84375)
        light = 10_000 / 203 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
    elif curve == _HLG:
        # This is the scene's light, to which a screen adds a gamma of 1.2.
        scene = np.where(signal < 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        light, gamma = scene / 0.265, gamma / 1.2
    else:
        light = signal**gamma
    screen = (np.arange(2**16) / _WHITE) ** (1 / gamma)
    if curve in {_PQ, _HLG}:
        # Highlights are bent to fit, and all that is darker keeps its level.
        above = (screen - _KNEE).clip(0)
        screen = screen - above + above / (1 + above / (1 - _KNEE))
    to_light = np.rint(light * _WHITE).clip(0, 2**16 - 1).astype(np.uint16)
    return to_light, np.rint(255 * screen.clip(0, 1)).astype(np.uint8)
