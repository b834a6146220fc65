defaults: [none, _self_]
flip: true
