# @package _global_
# For evaluation: the CRF given the first mask, on the shipped embedding. Choose a row with crf=.
defaults:
  - override /crf: higher_order

weights: embedding
