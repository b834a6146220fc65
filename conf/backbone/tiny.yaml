name: tiny
pretrained: false
