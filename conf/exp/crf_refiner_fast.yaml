# @package _global_
# The recipe of the shipped `refiner` weights. docs/model-card.md explains it.
defaults:
  - override /network: fast_refiner
  - override /backbone: dinov2_s
  - override /crf: higher_order
  - override /data/examples: scenes
  - override /data: collaborative

start_from: fast
size: 256
data:
  examples:
    labelled_stills: 1000
  batch_size: 8
  hold_out_every: 5
  cache_views: true
optimisation:
  optimizer:
    _target_: movos.Muon
    lr: 2e-3
    weight_decay: 0.1
  loss:
    _target_: movos.cross_entropy_and_iou
  freeze_batch_norm: false
  warm_up: 0.02
  cool_down: 0.7
trainer:
  max_steps: 2500
  save_every: 2500
inference:
  size: 288
