_target_: movos.create_backbone
name: resnet101.tv_in1k
pretrained: true
