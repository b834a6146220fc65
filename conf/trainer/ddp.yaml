defaults: [default, _self_]
devices: auto  # Every GPU.
strategy: ddp
