name: resnet101.tv_in1k
pretrained: true
