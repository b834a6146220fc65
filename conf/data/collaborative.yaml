defaults: [base, _self_]
videos:
  _target_: movos.data.benchmarks.Davis
  data: ${paths.data}
  root: ${paths.davis}
  split: train
stills:
  _target_: movos.data.still_sets.Duts
  data: ${paths.data}
  root: ${paths.duts}
