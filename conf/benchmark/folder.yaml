# Your own data: ROOT/frames/SEQUENCE/ and ROOT/masks/SEQUENCE/, paired by file name.
_target_: movos.data.benchmarks.FolderSet
root: ???
scoring: all  # all, nonempty or davis16
