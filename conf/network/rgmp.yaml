_target_: movos.Rgmp
backbone: ${backbone.name}
pretrained: ${backbone.pretrained}
width: 256
