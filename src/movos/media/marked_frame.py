"""Which frame a user's mask belongs to, by the name of its file."""

import re
from pathlib import Path

from movos.errors import MovosError
from movos.media.frames import Source
from movos.media.numbering import index_named

# What file managers and people add to the name of another version of a file.
_VERSION = re.compile(r"\(\d+\)|\bcopy \d+|(?<![a-z])v\d+")
_NUMBER = re.compile(r"\d+")
# A number by itself, one after the word "frame", or one that is padded with zeros.
_PLAIN_NUMBER = re.compile(r"(?:frame|f)?[ _-]*(\d+)\D*|\D*frame[ _-]*(\d+)\D*|\D*(0\d{2,})\D*")


def marked_frame(mask: Path, source: Source) -> int:
    """The index of the frame that the file is named after, or 0. A name that may mean either is refused."""
    stems = [file.stem for file in source.files]
    if mask.stem in stems:
        return stems.index(mask.stem)
    name = mask.stem.lower()
    # The input's own name, as in IMG_1234_mask.png for IMG_1234.mov, tells nothing about the frame.
    own_name = (source.video.stem if source.video else source.files[0].parent.name if stems else "").lower()
    if own_name and not own_name.isdecimal():
        name = re.sub(rf"{re.escape(own_name)}(?!\d)", "", name)
    name = _VERSION.sub("", name)
    numbers = _NUMBER.findall(name)
    if not numbers or len(stems) == 1:
        return 0
    number, is_plain = int(numbers[-1]), bool(_PLAIN_NUMBER.fullmatch(name))
    if stems:
        numbered = [index for index, stem in enumerate(stems) if [*map(int, _NUMBER.findall(stem))][-1:] == [number]]
        if len(numbered) == 1:
            stem = stems[numbered[0]].lower()
            if is_plain or (stem in name and not stem.isdecimal()):
                return numbered[0]
        may_be_later = any(numbered) or is_plain
    elif is_plain and index_named(numbers[-1]) is not None:
        return number
    else:
        # FFmpeg numbers frames from 1 and movos from 0, so only the names that movos itself writes are sure.
        may_be_later = is_plain or number <= (source.count or number)
    if may_be_later and number > 1:
        raise MovosError(
            f"The {numbers[-1]} in the name {mask.name} may be the number of a frame, or not. "
            "Say which frame it marks, counting from 0, with --mask-frame N."
        )
    return 0
