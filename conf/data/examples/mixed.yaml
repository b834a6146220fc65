_target_: movos.MixedExamples
_partial_: true
video_share: 0.25
views:
  _target_: movos.PaperViews
  size: ${size}
motion_drop: 0.0
motion_damage: 0.0
views_per_frame: null
views_per_still: null
