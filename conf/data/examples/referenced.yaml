_target_: movos.ReferencedExamples
_partial_: true
video_share: 0.25
shape: ["${size}", "${size}"]
steps: 1
consecutive: false
