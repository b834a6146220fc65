# @package _global_
# The paper's network in miniature, from scratch, on generated clips.
defaults:
  - override /backbone: tiny

size: 96
network:
  width: 24
optimisation:
  optimizer:
    lr: 3e-3
  freeze_batch_norm: false
  warm_up: 0.05
  cool_down: 0.5
trainer:
  max_steps: 400
  save_every: 200
