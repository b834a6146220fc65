# Your own videos: ROOT/frames/SEQUENCE/ and ROOT/masks/SEQUENCE/, paired by file name.
defaults: [base, _self_]
videos:
  _target_: movos.FolderSet
  root: ???
  masks: auto  # What grey levels mean: ids, binary or soft. auto decides for each sequence, or refuses
examples:
  video_share: 1.0
