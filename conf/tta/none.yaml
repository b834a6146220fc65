flip: false
