_target_: movos.DataModule
videos: null
stills: null
batch_size: 16  # Global: over all devices.
workers: 0
hold_out_every: null
cache_views: false
