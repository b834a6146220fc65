# Semi-supervised VOS, as `movos segment --mask` does it. `schema` is `TrackerConfig` in src/movos/config.py.
defaults: [schema, _self_]
_target_: movos.Sam2Tracker
repository: facebook/sam2.1-hiera-tiny
size: 768
references: 1
recent: 2
least_confidence: 0.01
