import math

import cv2
import numpy as np
import pytest
import torch
from support import scene

from movos.config import CrfSettings
from movos.flow.estimators import Frozen
from movos.methods.crf.pairwise import Superpixels, slic, spatial_edges, temporal_edges
from movos.methods.crf.solver import FrameGraph
from movos.methods.crf.unary import VisualWords, k_means
from movos.training.losses import nearest_triplet
from movos.types import Frame

HALVES = np.array([[0, 0, 1, 1]] * 2)


def test_k_means_centres_are_cluster_means():
    points = torch.tensor([[0.0, 0], [0, 2], [10, 0], [10, 4], [10, 2]])
    assert sorted(k_means(points, 2).tolist()) == [[0, 1], [10, 2]]


def test_unary_is_the_difference_of_the_best_cosines():
    words = VisualWords(torch.tensor([[1.0, 0], [0, -1]]), torch.tensor([[0.0, 1]]))
    pixel = torch.tensor([0.8, 0.6]).view(2, 1, 1)
    assert words.logits(pixel, temperature=0.1, bias=0.05).item() == pytest.approx((0.8 - 0.6 - 0.05) / 0.1)


def test_fifty_words_a_class_or_what_a_tiny_object_allows():
    embedding, cover = torch.nn.functional.normalize(torch.randn(8, 20, 20), dim=0), torch.zeros(20, 20)
    cover[3, 4] = 0.1
    words = VisualWords.of_reference(embedding, cover, CrfSettings().words)
    assert words.background.shape == (50, 8)
    torch.testing.assert_close(words.foreground, embedding[None, :, 3, 4])


def test_spatial_term_of_equation_9():
    regions = Superpixels(HALVES, 2, np.array([[1, 0], [0.5, 0.5]]), np.array([[1.0, 0], [0, 1]]))
    first, second, weight = spatial_edges(regions, sigma_colour=0.25, sigma_motion=4)
    assert (first.tolist(), second.tolist()) == ([0], [1])
    assert weight == pytest.approx([math.exp(-0.5 / 0.25) * math.exp(-2 / 4)])


def test_temporal_term_follows_the_flow_and_drops_inconsistent_links():
    earlier = Superpixels(HALVES, 2, np.array([[1, 0], [0, 1.0]]), np.ones((2, 1)))
    later = Superpixels(HALVES, 2, np.array([[0, 1], [0.5, 0.5]]), np.ones((2, 1)))
    forward = np.full((2, 4, 2), [2, 0], np.float32)
    first, second, weight = temporal_edges(earlier, later, forward, -forward, sigma_colour=0.5)
    assert (first.tolist(), second.tolist(), weight.tolist()) == ([0], [1], [pytest.approx(math.exp(-0.5 / 0.5))])
    assert len(temporal_edges(earlier, later, forward * 0, -forward, 0.5).weight) == 0


def test_coupling_term_of_equation_12():
    settings, p, y = CrfSettings(coupling=3), 0.7, 0.2
    unary = np.full((12, 12), math.log(p / (1 - p)), np.float32)
    node = FrameGraph.build(Frame(np.zeros((12, 12, 3), np.uint8)).with_masks(unary), None, Frozen(), settings)
    node.refined = np.full_like(unary, math.log(y / (1 - y)))
    cost_of_0, cost_of_1 = -math.log(1 - p) + 3 * y**2, -math.log(p) + 3 * (1 - y) ** 2
    assert node.field(settings).sum() == pytest.approx(144 / settings.superpixel_side**2 * (cost_of_0 - cost_of_1))


def test_triplet_loss_of_equation_13():
    def loss(pools):
        # Three frames of two pixels, object then background, as angles on the unit circle.
        angles = torch.tensor([[0, 180.0], *pools]).deg2rad()
        embeddings = torch.stack([angles.cos(), angles.sin()], dim=1)[None, :, :, None]
        return nearest_triplet(embeddings, torch.tensor([True, False]).expand(1, 3, 1, 2), margin=0.3).item()

    # For both anchors the nearest positive is at 90 degrees (2.0), and the nearest negative at 60 (1.0).
    assert loss([[90, 90], [120, 60]]) == pytest.approx(2 - 1 + 0.3)
    assert loss([[0, 180], [0, 180]]) == 0


def test_superpixels_follow_edges_better_than_a_grid():
    (image,), (mask,) = scene(1, 100)
    labels, count = slic(cv2.cvtColor(image, cv2.COLOR_RGB2Lab), side=8)

    def misfit(regions):
        share = np.bincount(regions.ravel(), mask.ravel()) / np.bincount(regions.ravel()).clip(1)
        return ((share > 0.5)[regions] != mask).sum()

    rows, columns = np.indices(mask.shape) // 8
    assert count == 13 * 17
    assert misfit(labels) < 0.3 * misfit(rows * 17 + columns)
