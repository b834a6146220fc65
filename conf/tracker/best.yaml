# Follows the object that the network's masks agree on, as `movos segment --preset best` does.
defaults: [mask, _self_]
guide: network
size: 672
references: 3
recent: 1
window: 120
candidates: 8
least_trust: 0.4
vote: true
redraw: true
