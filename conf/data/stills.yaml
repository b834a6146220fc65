defaults: [collaborative, _self_]
videos: null
examples:
  video_share: 0.0
