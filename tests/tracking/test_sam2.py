import numpy as np
import pytest
import torch
from support import frames_of, scene

from movos.models.hub import pretrained_file
from movos.models.sam2 import load_sam2
from movos.runtime.hardware import is_x86
from movos.runtime.runtime import Runtime
from movos.tracking.propagation import Propagation, encode_prompts
from movos.tracking.sam2 import REPOSITORY, Sam2Tracker
from movos.types import Prompt


@pytest.mark.parametrize("engine", ["torch", "auto"], ids=["eager", "compiled"])
def test_our_steps_track_as_transformers_own_session_does(engine):
    from transformers import Sam2VideoInferenceSession

    images, masks = scene(9, 224)
    frames, mask = list(frames_of([image[:, 30:254] for image in images])), masks[0][:, 30:254]
    runtime = Runtime("cpu", "float32", engine)
    sam = Sam2Tracker(runtime, size=224, references=1, recent=6)
    propagation = Propagation(sam, 0, encode_prompts([Prompt(0, 1, mask)], frames[0], sam, margin=0))

    model = load_sam2(pretrained_file(True, REPOSITORY).parent, 224)
    session = Sam2VideoInferenceSession(dtype=torch.float32)
    session.add_mask_inputs(session.obj_id_to_idx(1), 0, torch.tensor(mask)[None, None].float())
    session.obj_with_new_inputs = [1]
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    for frame in frames:
        pixels = (torch.tensor(frame.image) / 255 - mean) / std
        expected = model(session, frame.index, pixels.permute(2, 0, 1)).pred_masks[0, 0].numpy()
        if frame.index:
            (found,) = propagation.step(frame)
            assert expected.max() > 2
            # transformers rounds its memories to bfloat16.
            assert np.abs(found.logits - expected).max() < 0.05
    assert runtime.ran()["engine"] == ("openvino" if engine == "auto" and is_x86() else "torch")
