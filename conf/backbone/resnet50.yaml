name: resnet50.tv_in1k
pretrained: true
