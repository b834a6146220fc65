# @package _global_
# The recipe of the shipped `fast` weights. docs/model-card.md explains it.
defaults:
  - override /network: fast
  - override /backbone: dinov2_s
  - override /flow: dis_steady
  - override /data: collaborative

size: 288
data:
  cache_views: true
  examples:
    views:
      _target_: movos.VariedViews
    motion_drop: 0.22
    motion_damage: 0.1
    views_per_frame: 3
    views_per_still: 1
optimisation:
  optimizer:
    _target_: movos.Muon
    lr: 3e-3
    weight_decay: 0.1
  loss:
    _target_: movos.cross_entropy_and_iou
  freeze_batch_norm: false
  warm_up: 0.02
  cool_down: 0.7
trainer:
  max_steps: 7000
  save_every: 1000
inference:
  size: 192
  keep_aspect: true
  confidence: object
  flow_bonus: 0.02
  zoom_size: ${size}
  zoom_weight: 0.9
