name: mit_b1
pretrained: true
