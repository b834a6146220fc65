sizes: []
flip: false
