# `--objects all` under the `fast` preset: the network and what changes propose objects, and our tracker carries them.
defaults: [fast, _self_]
objects: all
every: 5
