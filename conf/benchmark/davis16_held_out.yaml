# The training sequences that data.hold_out_every=5 keeps back. Make choices here, never on val.
_target_: movos.data.held_out.HeldOut
videos:
  _target_: movos.data.benchmarks.Davis
  data: ${paths.data}
  root: ${paths.davis}
  split: train
every: 5
