_target_: movos.YouTubeObjects
data: ${paths.data}
root: ${paths.youtube_objects}
