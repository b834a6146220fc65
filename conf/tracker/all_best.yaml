# `--objects all` under the `best` preset. SAM also tells apart objects that touch.
defaults: [best, _self_]
objects: all
every: 5
references: 1
recent: 2
