defaults: [base, _self_]
videos:
  _target_: movos.Davis
  data: ${paths.data}
  root: ${paths.davis}
  split: train
stills:
  _target_: movos.Duts
  data: ${paths.data}
  root: ${paths.duts}
