"""A program that forks after it has segmented. It prints how each child's masks compare with its own."""

import gc
import multiprocessing
import os
import signal
import sys

import numpy as np
import torch
from support import FIXTURES, scene

from movos import MovosError, Segmenter

IMAGES = scene(6, 192)[0]


def make():
    return Segmenter(weights=FIXTURES / "format1/weights.safetensors", device="cpu", engine=sys.argv[-1])


def masks(segmenter):
    return np.array([frame.mask for frame in segmenter.segment(IMAGES)])


def compare(work):
    signal.alarm(60)
    try:
        print("same" if np.mean(work() != expected) < 1e-3 else "different", flush=True)
    except MovosError:
        print("refused", flush=True)


def in_child(work):
    child = multiprocessing.get_context("fork").Process(target=compare, args=(work,))
    child.start()
    child.join()


class Clips(torch.utils.data.Dataset):
    def __getitem__(self, index):
        return compare(lambda: masks(used)) or 0


used = make()
expected = masks(used)
assert expected.any()
begun = used.segment(IMAGES)
next(begun)
in_child(lambda: masks(used))
in_child(lambda: np.array([expected[0], *(frame.mask for frame in begun)]))
list(torch.utils.data.DataLoader(Clips(), sampler=[0], num_workers=1, multiprocessing_context="fork"))
used = begun = None
gc.collect()
in_child(lambda: masks(make()))
# This child also ends as a whole program does, and tears down what it inherited.
kept = make()
masks(kept)
if os.fork() == 0:
    compare(lambda: masks(make()))
    sys.exit()
print(os.wait()[1])
