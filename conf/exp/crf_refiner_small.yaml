# @package _global_
# Give it weights= from crf_refiner_small_pretrain.
defaults:
  - crf_refiner_small_pretrain
  - override /data: video

data:
  examples:
    shape: [224, 320]
    steps: 5
    consecutive: true
  batch_size: 2
  hold_out_every: 5
optimisation:
  optimizer:
    lr: 1e-4
trainer:
  max_steps: 160
