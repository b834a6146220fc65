_target_: movos.data.benchmarks.LongVideos
data: ${paths.data}
root: ${paths.long_videos}
