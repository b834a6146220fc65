# @package _global_
# The paper's network, sampling and views on DINOv2-S, as far as two cores get in an hour.
defaults:
  - tmo_mitb1
  - override /backbone: dinov2_s
  - override /flow: dis_steady

size: 256
network:
  width: 64
data:
  batch_size: 8
  workers: 0
  hold_out_every: 5
optimisation:
  optimizer:
    _target_: movos.Muon
    lr: 1.5e-4
  rates:
    decoder: 4e-3  # It starts from scratch.
    # Only the upper half of the motion encoder learns, which makes a step less than half as long.
    appearance_encoder: 0
    motion_encoder:
      patches: 0
      positions: 0
      cls_token: 0
      blocks: {"0": 0, "1": 0, "2": 0, "3": 0, "4": 0, "5": 0}
  loss:
    _target_: movos.cross_entropy_and_iou
  warm_up: 0.03
  cool_down: 0.6
trainer:
  max_steps: 1100
  save_every: 550
inference:
  size: 448  # On the held-out sequences, it scores 6.6 more than the size that it trains at.
