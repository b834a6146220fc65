"""The LightningModules as a user's own Lightning program would use them."""

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from support import FIXTURES, SMALL, make_video, network_in, scene
from torch.utils.data import DataLoader

from movos import CrfModule, MotionModule, MovosError, Segmenter
from movos.metrics.measures import region_similarity

IMAGES, MASKS = scene(3, 128)


def predict(module, *videos):
    trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    return trainer.predict(module, DataLoader(videos, batch_size=None))


def test_the_motion_module_predicts_what_the_api_does(demo_weights, tmp_path):
    module, clip = MotionModule.load_from_checkpoint(demo_weights, overrides=["engine=torch"]), tmp_path / "clip.mp4"
    videos = np.stack(IMAGES), str(make_video(clip, IMAGES))
    segmenter = Segmenter(weights=demo_weights, precision="float32", engine="torch")
    for video, labels in zip(videos, predict(module, *videos), strict=True):
        assert np.array_equal(labels, [frame.labels for frame in segmenter.segment(video)])
        assert region_similarity(labels[0].numpy() > 0, MASKS[0]) > 0.7


def test_the_motion_module_loads_from_a_checkpoint_of_format_1():
    path = FIXTURES / "movos_0.2.0/train/0/checkpoints/last.ckpt"
    module, (image, flow) = MotionModule.load_from_checkpoint(path).eval(), torch.rand(2, 1, 3, 32, 32)
    torch.testing.assert_close(module(image, flow), network_in(path).eval()(image, flow))
    assert module(image).requires_grad
    with pytest.raises(MovosError, match="needs MotionModule"):
        CrfModule.load_from_checkpoint(path)


def test_the_crf_module_solves_the_crf_of_its_checkpoint(movos, tmp_path):
    options = ["+exp=crf_embedding_fast", "data=synthetic", "benchmark=none", "data.hold_out_every=null", *SMALL[:2]]
    options += ["weights=embedding", "trainer.max_steps=0", "crf=pairwise", "crf.settings.words=7", "logger=csv"]
    movos("train", *options, "inference.size=128", f"hydra.run.dir={tmp_path}")
    module = CrfModule.load_from_checkpoint(tmp_path / "checkpoints/last.ckpt", overrides=["engine=torch"])
    assert (module.crf.settings.words, module.crf.refiner, module.crf.embedding is None) == (7, None, False)

    logits = module(torch.tensor(np.stack(IMAGES)).permute(0, 3, 1, 2) / 255, torch.tensor(MASKS[0]))
    (labels,) = predict(module, {"video": np.stack(IMAGES), "mask": MASKS[0]})
    assert torch.equal(logits[:, 0] > 0, labels > 0)
    assert region_similarity(labels[2].numpy() > 0, MASKS[2]) > 0.8
