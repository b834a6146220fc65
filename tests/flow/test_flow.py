import numpy as np
import pytest
import torch
from support import scene
from torchvision.models.optical_flow import raft_large
from torchvision.utils import flow_to_image as reference_colours

from movos.errors import MovosError
from movos.flow.estimators import Dis, Noise, Precomputed, Raft, estimator_from
from movos.flow.fields import consistent, flow_to_image, pixel_grid, remove_camera_motion


def test_colours_are_torchvisions():
    flow = np.random.default_rng(0).normal(0, 5, (40, 50, 2)).astype(np.float32)
    expected = reference_colours(torch.from_numpy(flow).permute(2, 0, 1)).permute(1, 2, 0).numpy()
    assert np.abs(flow_to_image(flow).astype(int) - expected).max() <= 2
    assert flow_to_image(flow * 0).min() == 255


def test_dis_finds_a_shift():
    image = scene(1, 128)[0][0]
    flow = Dis().field(image, np.roll(image, (2, -3), (0, 1)))
    assert np.median(flow, (0, 1)) == pytest.approx([-3, 2], abs=0.2)


@pytest.mark.parametrize("shape", [(1, 1), (7, 9), (12, 900), (900, 12), (33, 1999)])
@pytest.mark.parametrize("estimator", [Dis(), Dis(512, remove_camera=True)])
def test_dis_on_any_frame_size(shape, estimator):
    image = np.random.default_rng(0).integers(0, 255, (*shape, 3), np.uint8)
    assert estimator.field(image, image).shape == (*shape, 2)
    assert estimator.image(image, image).min() > 250


def test_camera_motion_is_removed_and_the_objects_stays():
    flow = pixel_grid((90, 120)) * 0.03 + np.float32([4, -1])
    flow[30:60, 40:80] += [2, 0]
    own = remove_camera_motion(flow)
    assert np.abs(own[:25]).max() < 0.05
    assert own[45, 60] == pytest.approx([2, 0], abs=0.05)


def test_forward_backward_check():
    forward = np.full((10, 20, 2), [3, 0], np.float32)
    backward = -forward
    backward[5:] = 0
    kept = consistent(forward, backward)
    assert kept[:5, :17].all()
    assert not kept[5:].any()
    assert not kept[:, 17:].any()


def test_raft_from_a_local_file_matches_torchvision(tmp_path):
    network = raft_large().eval()
    torch.save(network.state_dict(), tmp_path / "raft.pth")
    raft, (images, _) = Raft(iterations=2, weights=str(tmp_path / "raft.pth")), scene(2, 192)
    first, second = (torch.from_numpy(image).permute(2, 0, 1)[None].contiguous() / 127.5 - 1 for image in images)
    expected = network(first, second, num_flow_updates=2)[-1][0].permute(1, 2, 0).detach().numpy()
    assert np.abs(raft.field(*images) - expected).max() < 0.02
    assert raft.field(images[0][:50, :133], images[1][:50, :133]).shape == (50, 133, 2)


def test_raft_sees_a_large_frame_shrunk_and_gives_flow_in_the_frames_pixels(tmp_path, monkeypatch):
    torch.save(raft_large().state_dict(), tmp_path / "raft.pth")
    raft, (images, _) = Raft(iterations=1, weights=str(tmp_path / "raft.pth")), scene(2, 128)
    monkeypatch.setattr("movos.flow.raft.MOST_PIXELS", images[0][..., 0].size)
    random_state, small = torch.get_rng_state(), raft.field(*images)
    large = raft.field(*(image.repeat(2, axis=0).repeat(2, axis=1) for image in images))
    assert large.shape[:2] == (256, 2 * small.shape[1])
    assert large.mean((0, 1)) == pytest.approx(2 * small.mean((0, 1)), rel=1e-3)
    assert torch.equal(torch.get_rng_state(), random_state)


def test_raft_runs_on_the_device_that_it_is_given():
    for estimator in (Raft(), Precomputed()):
        with pytest.raises(MovosError, match="The device cuda:99"):
            estimator.on("cuda:99").field(*scene(2)[0])


def test_raft_without_weights_names_the_way_out(tmp_path):
    with pytest.raises(MovosError, match="flow=dis"):
        Raft(weights=str(tmp_path / "none.pth")).field(*scene(2)[0])


def test_descriptions():
    for estimator in (Dis(512, True), Raft(12), Noise()):
        assert estimator_from(estimator.describe()) == estimator
