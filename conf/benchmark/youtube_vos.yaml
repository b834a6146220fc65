# Its objects may enter late. Only the train split has public masks beyond each object's first.
defaults: [folder, _self_]
root: ${paths.data}/YouTube-VOS/train
scoring: late_objects
masks: ids
