# @package _global_
# RGMP on videos, with five recurrent steps. Give it weights= from crf_refiner_pretrain.
defaults:
  - crf_refiner_pretrain
  - override /data: video

data:
  examples:
    shape: [256, 512]
    steps: 5
    consecutive: true
  batch_size: 2
  hold_out_every: 5
trainer:
  max_steps: 50000
