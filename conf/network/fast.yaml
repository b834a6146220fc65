_target_: movos.FastNetwork
backbone: ${backbone.name}
pretrained: ${backbone.pretrained}
width: 192
depth: 3
