_target_: movos.data.benchmarks.Fbms
data: ${paths.data}
root: ${paths.fbms}
