_target_: movos.create_backbone
name: dinov2_s
pretrained: true
