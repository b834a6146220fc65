name: dinov2_s
pretrained: true
