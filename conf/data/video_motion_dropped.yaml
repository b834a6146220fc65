defaults: [video, _self_]
examples:
  motion_drop: 0.5  # The paper gives no rate.
