# Your own data: ROOT/frames/SEQUENCE/ and ROOT/masks/SEQUENCE/, paired by file name.
_target_: movos.FolderSet
root: ???
scoring: all  # all, nonempty, davis16, or davis17 or late_objects to score each object apart
masks: auto  # What grey levels mean: ids, binary or soft. auto decides for each sequence, or refuses
