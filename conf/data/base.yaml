_target_: movos.training.data_module.DataModule
videos: null
stills: null
examples:
  _target_: movos.data.mixed_examples.MixedExamples
  _partial_: true
  views:
    _target_: movos.data.views.PaperViews
    size: ${size}
  video_share: 0.25
  motion_drop: 0.0
  motion_damage: 0.0
  views_per_frame: null
  views_per_still: null
batch_size: 16  # Global: over all devices.
workers: 0
hold_out_every: null
cache_views: false
