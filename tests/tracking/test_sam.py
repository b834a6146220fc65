import numpy as np
import torch
from support import scene

from movos.models.hub import pretrained_file
from movos.models.sam2 import load_sam2
from movos.runtime.runtime import Runtime
from movos.tracking.sam import Sam
from movos.tracking.settings import TrackerSettings
from movos.tracking.track import Track, choose


def test_our_steps_track_as_transformers_own_session_does():
    from transformers import Sam2VideoInferenceSession

    images, masks = scene(9, 224)
    images, mask = [np.ascontiguousarray(image[:, 30:254]) for image in images], masks[0][:, 30:254]
    settings = TrackerSettings(size=224, recent=6)
    sam = Sam(settings, Runtime("cpu", "float32", "torch"))
    track = Track(sam, [sam.reference(0, sam.encode(images[0]), mask)])

    model, session = (
        load_sam2(pretrained_file(True, settings.repository).parent, 224),
        Sam2VideoInferenceSession(dtype=torch.float32),
    )
    session.add_mask_inputs(session.obj_id_to_idx(1), 0, torch.tensor(mask)[None, None].float())
    session.obj_with_new_inputs = [1]
    for index, image in enumerate(images):
        pixels = (torch.tensor(image) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
        expected = model(session, index, pixels.permute(2, 0, 1)).pred_masks[0, 0].numpy()
        if index:
            features = sam.encode(image)
            sighting = choose(track.offers(index, features))
            track.remember(index, features, sighting)
            assert expected.max() > 2
            # transformers rounds its memories to bfloat16.
            assert np.abs(sighting.logits - expected).max() < 0.05
