# @package _global_
# For evaluation: the `best` preset.
defaults:
  - override /tracker: best
