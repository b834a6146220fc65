# @package _global_
# RGMP on still images under random affine transforms. data=stills takes DUTS instead of Pascal VOC.
defaults:
  - override /network: rgmp
  - override /backbone: resnet50
  - override /crf: higher_order
  - override /data/examples: referenced
  - override /data: voc

size: 256
data:
  batch_size: 8
trainer:
  max_steps: 100000
inference:
  size: 640
