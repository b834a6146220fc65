defaults: [collaborative, _self_]
stills: null
examples:
  video_share: 1.0
