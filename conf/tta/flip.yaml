sizes: []
flip: true
