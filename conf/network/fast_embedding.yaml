_target_: movos.models.embedding.FastEmbedding
backbone: ${backbone.name}
pretrained: ${backbone.pretrained}
width: 128
