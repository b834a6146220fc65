defaults:
  - train_schema
  - common
  - _self_
  - network: tmo
  - backbone: resnet18
  - benchmark: davis16
  - flow: dis
  - protocol: selection
  - tta: none
  - tracker: null
  - crf: null
  - trainer: default
  - logger: offline
  - data/examples: mixed
  - data: synthetic  # After benchmark, which it may override.

inference:
  size: ${size}

optimisation:
  _target_: movos.Optimisation
  optimizer:
    _target_: torch.optim.Adam
    _partial_: true
    lr: 1e-5
  loss:
    _target_: movos.cross_entropy
    _partial_: true
  rates: {}  # By part, such as +optimisation.rates.decoder=1e-3. 0 freezes a part.
  freeze_batch_norm: true
  warm_up: 0.0
  cool_down: 0.0

hydra:
  job:
    name: train
