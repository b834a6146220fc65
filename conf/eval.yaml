defaults:
  - eval_schema
  - common
  - _self_
  - network: null  # These two only name your own classes, for weights that need them.
  - backbone: null
  - benchmark: davis16
  - flow: null  # The estimator that the weights were trained with.
  - protocol: selection
  - tta: none
  - tracker: null
  - crf: null
  - trainer: default
  - logger: offline

hydra:
  job:
    name: eval
