_target_: movos.FastEmbedding
backbone: ${backbone.name}
pretrained: ${backbone.pretrained}
width: 128
