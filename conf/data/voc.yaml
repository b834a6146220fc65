defaults: [stills, _self_]
stills:
  _target_: movos.PascalVoc
  root: ${paths.voc}
