# @package _global_
# After +exp=tmo_rn101: the same network and sampling, shrunk to train in about ten minutes on two cores.
defaults:
  - override /backbone: dinov2_s
  - override /flow: dis_steady

size: 192
network:
  width: 32
data:
  batch_size: 8
  workers: 0
optimisation:
  optimizer:
    _target_: movos.Muon
    lr: 3e-4
  rates:
    decoder: 6e-3  # It starts from scratch.
    appearance_encoder: 0
    # The top third learns. With another backbone, add '~optimisation.rates.motion_encoder'.
    motion_encoder:
      patches: 0
      positions: 0
      cls_token: 0
      blocks: {"0": 0, "1": 0, "2": 0, "3": 0, "4": 0, "5": 0, "6": 0, "7": 0}
  loss:
    _target_: movos.cross_entropy_and_iou
  warm_up: 0.03
  cool_down: 0.6
trainer:
  max_steps: 400
inference:
  size: 352
