_target_: movos.create_backbone
name: resnet50.tv_in1k
pretrained: true
