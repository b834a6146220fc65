import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from support import FIXTURES

from movos.errors import MovosError
from movos.io.prompts_file import PromptsFile
from movos.types import Prompt

STORED = FIXTURES / "prompts/format1.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_format_1_opens_whole_and_is_written_again(encoding, tmp_path):
    (path := tmp_path / "a.json").write_text(STORED.read_text(), encoding, newline="\r\n")
    stored = PromptsFile.read(path)
    box, clicks = stored.prompts
    assert (stored.size, stored.automatic) == ((4, 3), True)
    assert vars(box) == vars(Prompt(0, 2, keeps_id=True, box=(0, 0, 2.5, 3)))
    assert (clicks.frame, clicks.object_id, clicks.points, clicks.exclude) == (40, 1, ((3, 1),), ((0, 0), (1, 2)))
    assert clicks.mask.tolist() == [[1, 0, 0, 0], [1, 0, 1, 0], [0, 0, 0, 0]]
    stored.write(path)
    assert json.loads(path.read_text()) == json.loads(STORED.read_text())


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2)))
def test_any_mask_comes_back(tmp_path_factory, mask):
    PromptsFile([Prompt(0, 1, mask)], mask.shape[::-1]).write(path := tmp_path_factory.getbasetemp() / "prompts.json")
    assert np.array_equal(PromptsFile.read(path).prompts[0].mask, mask)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2, "new": 0', "has format 2.*Upgrade"),
        ('"format": 1,', "", 'needs "format": 1'),
        ('"points"', '"point"', r"prompts\[1\] has the key 'point'"),
        ('"exclude"', '"points"', "'points' comes twice"),
        ("[[3, 1]]", "[3, 1]", r"each of prompts\[1\].points must be a list of 2 numbers"),
        ('"frame": 40', '"frame": "40"', "a whole number for frame"),
        ('"box": [0, 0, 2.5, 3], ', "", r"prompts\[0\] has no points"),
        ("0 2 5 1 4", "0 2 5 1 99999999999999", "add up"),
        ("true}", "true", "Expecting .* line"),
    ],
)
def test_a_fault_is_named(old, new, message, tmp_path):
    (tmp_path / "a.json").write_text(STORED.read_text().replace(old, new))
    with pytest.raises(MovosError, match=f"a.json is not a prompts file: .*{message}"):
        PromptsFile.read(tmp_path / "a.json")
