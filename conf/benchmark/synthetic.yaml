_target_: movos.SyntheticVideos
cache: ${paths.cache}
split: test
clips: 8
frames: 12
size: 128
seed: 0
