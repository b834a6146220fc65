# Semi-supervised VOS with our own tracker, as `movos segment --mask FILE --preset fast` does it.
defaults: [schema, _self_]
_target_: movos.FastTracker
weights: refiner
size: 288
references: 1
recent: 1
snapshots: 1
snapshot_every: 5
