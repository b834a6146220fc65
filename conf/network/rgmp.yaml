_target_: movos.models.rgmp.Rgmp
backbone: ${backbone.name}
pretrained: ${backbone.pretrained}
width: 256
