_target_: movos.Fbms
data: ${paths.data}
root: ${paths.fbms}
