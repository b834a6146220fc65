defaults: [stills, _self_]
stills:
  _target_: movos.data.still_sets.PascalVoc
  root: ${paths.voc}
