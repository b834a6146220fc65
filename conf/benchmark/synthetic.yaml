_target_: movos.data.synthetic.SyntheticVideos
cache: ${paths.cache}
split: test
clips: 8
frames: 12
size: 128
seed: 0
