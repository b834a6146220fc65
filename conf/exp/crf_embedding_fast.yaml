# @package _global_
# The recipe of the shipped `embedding` weights.
defaults:
  - crf_embedding
  - override /network: fast_embedding
  - override /backbone: dinov2_s

size: 288
optimisation:
  optimizer:
    _target_: movos.Muon
    lr: 1e-3
  freeze_batch_norm: false
  warm_up: 0.05
  cool_down: 0.7
trainer:
  max_steps: 500
  save_every: 500
inference:
  size: 400
