import numpy as np
import pytest
import torch
from support import frames_of, scene

from movos.models.hub import pretrained_file
from movos.models.sam2 import load_sam2
from movos.runtime.hardware import is_x86
from movos.runtime.runtime import Runtime
from movos.tracking.propagation import Crops, Keyframe, Propagation
from movos.tracking.sam2 import REPOSITORY, Sam2Tracker


@pytest.mark.parametrize("engine", ["torch", "auto"], ids=["eager", "compiled"])
def test_our_steps_track_as_transformers_own_session_does(engine):
    from transformers import Sam2VideoInferenceSession

    images, masks = scene(9, 224)
    frames, mask = list(frames_of([image[:, 30:254] for image in images])), masks[0][:, 30:254]
    runtime = Runtime("cpu", "float32", engine)
    sam = Sam2Tracker(runtime, size=224, references=1, recent=6)
    propagation = Propagation(sam, 0, [Keyframe.of(mask, Crops(frames[0], sam), sam, margin=0)])

    model = load_sam2(pretrained_file(True, REPOSITORY).parent, 224)
    session = Sam2VideoInferenceSession(dtype=torch.float32)
    session.add_mask_inputs(session.obj_id_to_idx(1), 0, torch.tensor(mask)[None, None].float())
    session.obj_with_new_inputs = [1]
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    for frame in frames:
        pixels = (torch.tensor(frame.image) / 255 - mean) / std
        expected = model(session, frame.index, pixels.permute(2, 0, 1)).pred_masks[0, 0].numpy()
        if frame.index:
            found = propagation.step(frame)
            assert expected.max() > 2
            # transformers rounds its memories to bfloat16.
            assert np.abs(found.logits - expected).max() < 0.05
    assert runtime.ran()["engine"] == ("openvino" if engine == "auto" and is_x86() else "torch")


@pytest.mark.parametrize("engine", ["torch", "auto"], ids=["eager", "compiled"])
def test_points_and_boxes_give_the_logits_of_transformers_own_model(engine):
    from transformers import Sam2Model

    image = np.ascontiguousarray(scene(1, 224)[0][0][:, 30:254])
    sam = Sam2Tracker(Runtime("cpu", "float32", engine), size=224, references=1, recent=6)
    features, video_model = sam.encode(image), load_sam2(pretrained_file(True, REPOSITORY).parent, 224)
    model = Sam2Model(video_model.config).eval()
    assert model.load_state_dict(video_model.state_dict(), strict=False).missing_keys == []
    model.mask_decoder.dynamic_multimask_via_stability = False
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    pixels = ((torch.tensor(image) / 255 - mean) / std).permute(2, 0, 1)[None]

    rng = np.random.default_rng(0)
    box, rough = np.array([[40, 50], [180, 200]]), rng.normal(0, 4, (56, 56)).astype(np.float32)
    none = np.zeros((0, 2))
    for points, exclude, corners, mask in [
        (rng.uniform(0, 223, (1, 2)), none, none, None),
        (none, none, box, None),
        (rng.uniform(0, 223, (2, 2)), rng.uniform(0, 223, (1, 2)), box, None),
        (rng.uniform(0, 223, (3, 2)), rng.uniform(0, 223, (4, 2)), none, rough),
    ]:
        given = {"input_masks": None if mask is None else torch.tensor(mask)[None, None]}
        if len(points):
            given["input_points"] = torch.tensor(np.concatenate([points, exclude])).float()[None, None]
            given["input_labels"] = torch.tensor([1] * len(points) + [0] * len(exclude))[None, None]
        if len(corners):
            given["input_boxes"] = torch.tensor(corners).float().view(1, 1, 4)
        with torch.no_grad():
            outputs = [model(pixels, **given, multimask_output=is_multimask) for is_multimask in (False, True)]
        found = sam.decode(features, *((each + 0.5) / 224 for each in (points, exclude, corners)), rough=mask)
        expected = torch.cat([each.pred_masks[0, 0] for each in outputs]).numpy()
        assert np.abs(np.stack([each.logits for each in found]) - expected).max() < 0.01 < expected.max()
        expected_ious = torch.cat([each.iou_scores[0, 0] for each in outputs]).tolist()
        assert [each.predicted_iou for each in found] == pytest.approx(expected_ious, abs=1e-3)
