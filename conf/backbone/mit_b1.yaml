_target_: movos.create_backbone
name: mit_b1
pretrained: true
