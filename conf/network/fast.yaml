_target_: movos.models.fast.FastNetwork
backbone: ${backbone.name}
pretrained: ${backbone.pretrained}
width: 192
depth: 3
