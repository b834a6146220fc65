import pytest
import torch

from movos import cross_entropy_and_iou, cross_entropy_iou_and_lines


def scene():
    """A body with a soft edge, and a rope that covers a third of each pixel."""
    ground_truth = torch.zeros(1, 1, 32, 32)
    ground_truth[..., 4:13, 4:13] = 0.3
    ground_truth[..., 5:12, 5:12] = 1
    ground_truth[..., 24, :] = 0.33
    return ground_truth


@pytest.mark.parametrize(("loss", "keeps_rope"), [(cross_entropy_and_iou, False), (cross_entropy_iou_and_lines, True)])
def test_the_best_mask_has_the_rope_only_with_the_lines_loss_and_never_a_wider_body(loss, keeps_rope):
    logits = torch.zeros(1, 1, 32, 32, requires_grad=True)
    optimizer = torch.optim.Adam([logits], 0.1)
    for _ in range(150):
        optimizer.zero_grad()
        loss(logits, scene()).backward()
        optimizer.step()
    assert torch.equal(logits > 0, (scene() == 1) | (keeps_rope & (scene() == 0.33)))
