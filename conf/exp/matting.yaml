# @package _global_
# The recipe of the shipped `matting` weights. It needs no data set. docs/model-card.md explains it.
defaults:
  - override /network: matting
  - override /benchmark: none
  - override /data/examples: composites
  - override /data: generated

size: 160
data:
  batch_size: 8
optimisation:
  optimizer:
    _target_: movos.Muon
    lr: 5e-3
  loss:
    _target_: movos.alpha_error
  freeze_batch_norm: false
  warm_up: 0.02
  cool_down: 0.6
trainer:
  precision: 32-true
  max_steps: 8000
  save_every: 2000
