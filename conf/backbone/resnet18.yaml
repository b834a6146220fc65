_target_: movos.create_backbone
name: resnet18.a1_in1k
pretrained: true
