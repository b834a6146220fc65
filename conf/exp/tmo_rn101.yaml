# @package _global_
defaults:
  - tmo_mitb1
  - override /backbone: resnet101
