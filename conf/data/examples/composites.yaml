_target_: movos.CompositeExamples
_partial_: true
size: ${size}
subjects: 1500
textures: 600
