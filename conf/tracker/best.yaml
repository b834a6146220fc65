# The `best` preset: the network's most consistent masks are the tracker's prompts.
defaults: [mask, _self_]
guide: network
size: 672
references: 3
recent: 1
