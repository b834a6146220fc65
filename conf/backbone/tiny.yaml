_target_: movos.create_backbone
name: tiny
pretrained: false
