# @package _global_
# The shipped `fast` weights, taught on your own videos: data.videos.root=DIR. benchmark=folder tests on others.
defaults:
  - fast
  - override /data: folder
  - override /benchmark: none

weights: fast
data:
  batch_size: 8
  examples:
    views_per_frame: 32
optimisation:
  optimizer:
    lr: 2e-3
  loss:
    _target_: movos.cross_entropy_iou_and_lines
  freeze_batch_norm: true
  warm_up: 0.1
trainer:
  max_steps: 200
  save_every: 100
