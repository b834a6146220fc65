_target_: pytorch_lightning.loggers.WandbLogger
project: movos
name: null
group: null
offline: false
