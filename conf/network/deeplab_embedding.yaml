_target_: movos.DeepLabEmbedding
backbone: ${backbone.name}
pretrained: ${backbone.pretrained}
width: 128
dilated: true  # For ResNets.
size: ${size}
