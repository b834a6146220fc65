# The `fast` preset: the network's masks on keyframes vote on what our own tracker carries.
defaults: [mask_fast, _self_]
guide: network
every: 10
references: 3
snapshots: 0
