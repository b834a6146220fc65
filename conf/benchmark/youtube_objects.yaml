_target_: movos.data.benchmarks.YouTubeObjects
data: ${paths.data}
root: ${paths.youtube_objects}
