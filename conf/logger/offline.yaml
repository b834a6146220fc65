# wandb, with log/metrics.csv beside it. Nothing leaves the machine until `wandb sync`.
_target_: movos.Dashboard
wandb: true
offline: true
project: movos
entity: null
name: null  # By default, the run's overrides.
group: null  # By default, the name of the sweep's folder.
