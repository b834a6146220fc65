sizes: [288, 384, 672]
flip: true
