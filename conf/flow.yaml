defaults:
  - common
  - _self_
  - benchmark: davis16_all
  - flow: dis

workers: null  # One for each core.

hydra:
  job:
    name: flow
