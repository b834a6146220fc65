# Plain SAM 2.1 from the first mask, with the settings that it was released with.
defaults: [mask, _self_]
size: 1024
recent: 6
margin: 0
recognise: false
least_confidence: 0
