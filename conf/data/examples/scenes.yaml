_target_: movos.SceneExamples
_partial_: true
video_share: 0.35
size: ${size}
still_scenes: 1600
scenes_per_clip: 28
labelled_stills: 0
absent_share: 0.1
