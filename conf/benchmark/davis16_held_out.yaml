# The training sequences that data.hold_out_every=5 keeps back. Make choices here, never on val.
_target_: movos.HeldOut
videos:
  _target_: movos.Davis
  data: ${paths.data}
  root: ${paths.davis}
  split: train
every: 5
