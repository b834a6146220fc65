defaults:
  - flow_schema
  - common
  - _self_
  - benchmark: davis16_all
  - flow: dis

hydra:
  job:
    name: flow
