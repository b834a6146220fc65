_target_: movos.FastRefiner
backbone: ${backbone.name}
pretrained: ${backbone.pretrained}
width: 192
depth: 3
