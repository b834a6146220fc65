_target_: movos.models.motion_as_option.PaperNetwork
backbone: ${backbone.name}
pretrained: ${backbone.pretrained}
width: 256
size: ${size}
