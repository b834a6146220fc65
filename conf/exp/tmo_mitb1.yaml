# @package _global_
# The paper's recipe (section III-F).
defaults:
  - override /backbone: mit_b1
  - override /flow: paper
  - override /data: collaborative

data:
  workers: 2
