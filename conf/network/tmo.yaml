_target_: movos.PaperNetwork
backbone: ${backbone.name}
pretrained: ${backbone.pretrained}
width: 256
size: ${size}
