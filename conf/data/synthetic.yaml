defaults:
  - base
  - _self_
  - override /benchmark@_global_.benchmark: synthetic

videos:
  _target_: movos.SyntheticVideos
  cache: ${paths.cache}
  split: train
  clips: 60
  frames: 8
  size: 128
  seed: 0
stills:
  _target_: movos.SyntheticStills
  cache: ${paths.cache}
  count: 300
  size: 128
  seed: 0
hold_out_every: 15
