# Any timm model with four feature levels: backbone=timm backbone.name=convnext_tiny
_target_: movos.create_backbone
name: ???
pretrained: true  # true: from the hub. false: a random start. Or a local path.
