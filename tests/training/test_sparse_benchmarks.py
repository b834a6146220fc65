import json
from dataclasses import replace

import numpy as np
import pytest
from support import Stage, box, process, save, save_all, save_palette, scene, scores

from movos.config import UserConfig, compose
from movos.data.data_sets import FolderSet
from movos.data.flow_cache import FlowCache
from movos.errors import MovosError
from movos.flow.estimators import Dis
from movos.pipeline import Pipeline
from movos.training.evaluation import Shard, score_shard


@pytest.mark.parametrize(("method", "frames_scored"), [(["weights=fast"], 3), (["+exp=crf", "crf=pairwise"], 2)])
def test_youtube_objects_counts_frames_with_an_object_and_never_a_given_one(method, frames_scored, movos, tmp_path):
    for seed, name in enumerate(["cat/0001", "cat/0002", "dog/0001"]):
        images, masks = scene(7, 128, seed)
        save_all(tmp_path / "YTOBJ/JPEGImages" / name, images, "{:05d}.jpg")
        for index in (0, 2, 4, 6):
            save(tmp_path / "YTOBJ/Annotations" / name / f"{index:05d}.png", masks[index] & (index > 0))
    movos(
        "eval",
        *method,
        "engine=torch",
        "logger=csv",
        "benchmark=youtube_objects",
        f"paths.data={tmp_path}",
        f"hydra.run.dir={tmp_path}/run",
    )
    report = scores(tmp_path / "run")
    assert list(report["classes"]) == ["cat", "dog"]
    assert [len(each["frames"]["J"]) for each in report["sequences"].values()] == [frames_scored] * 3
    assert report["J"]["mean"] > 0.6


def test_a_repack_of_the_annotated_frames_is_scored_with_its_own_flow_only(movos, tmp_path):
    for index, (image, mask) in enumerate(zip(*scene(2, 128), strict=True)):
        for part, picture in (("JPEGImages", image), ("Annotations", mask), ("JPEGFlows", image * 0 + 255)):
            save(tmp_path / f"LVID/{part}/rat/{20 * index:05d}.png", picture)
    command = "eval", "engine=torch", "logger=csv", "benchmark=long_videos", f"paths.data={tmp_path}"
    for number, options in enumerate([[], ["tracker=mask"], ["flow=precomputed", "crf=pairwise"]]):
        with pytest.raises(SystemExit, match="rat holds only the annotated ones"):
            movos(*command, *options, f"hydra.run.dir={tmp_path}/refused{number}")
    movos(*command, "flow=precomputed", f"hydra.run.dir={tmp_path}/run")
    assert len(scores(tmp_path / "run")["sequences"]["rat"]["frames"]["J"]) == 2


ONE, TWO = box(2, 2, 10, 10), box(12, 12, 20, 28)


def own_set(root, scoring, **sequences):
    for name, masks in sequences.items():
        save_all(root / "frames" / name, [np.zeros((24, 32, 3), np.uint8)] * len(masks))
        for index, ids in enumerate(masks):
            save_palette(root / f"masks/{name}/{index:05d}.png", ids)
    return FolderSet(root=root, scoring=scoring)


def test_an_object_that_enters_late_is_given_there_and_scored_after_it(movos, tmp_path, capsys):
    stage = Stage(objects=2)
    for t, x in enumerate([-99, -99, 270, 262, 254]):
        image, ids = stage.frame((70 + 8 * t, 70), (x, 120))
        save(tmp_path / f"frames/a/{t}.png", image)
        save_palette(tmp_path / f"masks/a/{t}.png", ids)
    options = ["benchmark=folder", f"benchmark.root={tmp_path}", "benchmark.scoring=late_objects", "engine=torch"]
    movos("eval", "tracker=mask", "tracker.size=224", *options, "logger=csv", f"hydra.run.dir={tmp_path}/run")
    report = scores(tmp_path / "run")
    assert {name: len(each["frames"]["J"]) for name, each in report["sequences"].items()} == {"a_1": 4, "a_2": 2}
    assert report["J"]["mean"] > 0.9
    capsys.readouterr()
    movos("score", tmp_path / "run/masks", tmp_path / "masks", "--protocol", "late_objects", "--json")
    assert json.loads(capsys.readouterr().out)["sequences"] == report["sequences"]


@pytest.mark.parametrize(
    ("scoring", "stride", "masks", "message"),
    [
        ("davis17", 1, [0 * ONE, ONE, ONE], "first mask of odd is empty"),
        ("davis17", 1, [ONE, ONE + 2 * TWO, ONE], r"Object 2 of .*odd/00001\.png"),
        ("davis16", 2, [ONE] * 4, "odd has no frame to score.* lower stride than 2"),
        ("nonempty", 1, [0 * ONE] * 2, "odd has no frame to score.* none shows an object"),
        ("all", 1, [ONE], "only mask of odd that counts is the one that was given"),
    ],
)
def test_nothing_drops_out_of_an_evaluation(scoring, stride, masks, message, tmp_path):
    data = own_set(tmp_path, scoring, fine=[ONE] * 5, odd=masks)
    clips = [clip.thinned(stride) for clip in data.load()]
    pipeline = Pipeline(replace(compose(["tracker=mask_fast", "tracker.size=64"]), engine="torch"), "cpu")
    with pytest.raises(MovosError, match=message):
        score_shard(Shard(clips, clips, data.scoring, FlowCache(Dis(), tmp_path), UserConfig()), pipeline, None)


RANKS = """
import json, os, sys, time
from datetime import timedelta
import numpy as np, torch
from movos import Dis, FolderSet
from movos.config import MethodConfig, UserConfig
from movos.data.flow_cache import FlowCache
from movos.pipeline import Pipeline
from movos.training.evaluation import Shard, score_shard

data = FolderSet(root=sys.argv[1])
clips, rank = data.load(), int(os.fork() == 0)
store = torch.distributed.FileStore(sys.argv[1] + "/store", 2)
store.set(f"ready{rank}", "")
store.wait(["ready0", "ready1"])
torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timedelta(seconds=3))

class Slow(Pipeline):
    def find_main_object(self, store):
        time.sleep(5 * rank)
        return (frame.with_masks(np.ones((24, 32), np.float32)) for frame in store.read())

shard = Shard(clips[rank::2], clips, data.scoring, FlowCache(Dis(), sys.argv[1]), UserConfig())
outcome = score_shard(shard, Slow(MethodConfig(), "cpu"), None)
if rank == 0:
    print(json.dumps({name: each["J"]["mean"] for name, each in outcome.report["sequences"].items()}))
    os.wait()
"""


def test_a_rank_waits_for_a_slow_one_beyond_the_timeout_of_collectives(tmp_path):
    own_set(tmp_path, "all", quick=[ONE], slow=[TWO])
    result = process("-c", RANKS, tmp_path)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout.splitlines()[-1]) == pytest.approx({"quick": ONE.mean(), "slow": TWO.mean()})
