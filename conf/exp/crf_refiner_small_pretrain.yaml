# @package _global_
# The refiner at a size that trains on a CPU.
defaults:
  - crf_refiner_pretrain
  - override /backbone: resnet18
  - override /data: stills

size: 192
network:
  width: 48
optimisation:
  optimizer:
    lr: 4e-4
  loss:
    _target_: movos.cross_entropy_and_iou
  warm_up: 0.05
  cool_down: 0.5
trainer:
  max_steps: 800
inference:
  size: 400
  scales: [1.0]
