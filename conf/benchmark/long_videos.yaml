_target_: movos.LongVideos
data: ${paths.data}
root: ${paths.long_videos}
