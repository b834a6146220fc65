defaults: [none, _self_]
sizes: [288, 384, 672]
flip: true
