# @package _global_
# The paper's embedding: a dilated ResNet under equation 13. backbone=resnet101 is DeepLab v2's own depth.
defaults:
  - override /network: deeplab_embedding
  - override /backbone: resnet50
  - override /crf: unary
  - override /data/examples: referenced
  - override /data: video

size: 320
data:
  examples:
    steps: 2  # The pools come from two other frames.
  batch_size: 4
  hold_out_every: 5
optimisation:
  loss:
    _target_: movos.nearest_triplet
    anchors: 256
    margin: 0.3
trainer:
  max_steps: 20000
inference:
  size: 640
  keep_aspect: true
