defaults: [pairwise, _self_]
settings:
  alpha: 0.0
