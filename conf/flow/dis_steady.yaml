defaults: [dis, _self_]
longest_side: 512
remove_camera: true
