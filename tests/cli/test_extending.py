"""docs/extending.md, run as it stands, from a folder of the user's."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from support import ROOT, Stage, child_environment, make_video, process, save, save_palette, scene, scores

from movos.metrics.measures import region_similarity


def test_every_part_from_outside_the_package(demo_weights, tmp_path):
    blocks = re.findall(r"```(\w*)\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
    (tmp_path / "my_parts.py").write_text("\n\n".join(text for kind, text in blocks if kind == "python"))
    for text in (text for kind, text in blocks if kind == "yaml"):
        path = tmp_path / text.split()[1]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    stage = Stage((96, 128), objects=2, radius=14)
    for t, x in enumerate([-99, 100, 96, 92]):
        image, ids = stage.frame((25 + 4 * t, 30), (x, 65))
        save(tmp_path / f"mine/a/{t}.jpg", image, quality=98)
        save_palette(tmp_path / f"mine/a/{t}.png", ids)
    images, labels = zip(*(stage.frame((30 + 4 * t, 40), (-99, 0)) for t in range(3)), strict=True)
    make_video(tmp_path / "clip.mp4", images)

    (script,) = (text for kind, text in blocks if kind == "sh")
    environment = child_environment(PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    result = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

    assert len(scores(tmp_path / "weighted")["sequences"]) == 8
    tracked = scores(tmp_path / "tracked")
    assert (list(tracked["sequences"]), tracked["setup"]["weights"]) == (["a_1", "a_2"], "my_parts.ColourTracker")
    assert tracked["J"]["mean"] > 0.7
    assert region_similarity(np.array(Image.open(tmp_path / "masks/00002.png")) > 0, labels[2] > 0) > 0.6

    arguments = ["-m", "movos", "segment", "clip.mp4", "-o", "refused", "--weights", "run/weights.safetensors"]
    refused = process(*arguments, "--config-dir", "my_conf", "--set", "network=gated", cwd=tmp_path)
    assert re.match(r"movos: error: .* was trained with my_parts\.SmallBackbone", refused.stderr)

    make_video(tmp_path / "scene.mp4", scene(2, 96)[0])
    code = f"import my_parts; print(tuple(my_parts.predict({str(demo_weights)!r}, ['scene.mp4'])[0].shape))"
    assert process("-c", code, cwd=tmp_path).stdout.endswith("(2, 96, 128)\n")
