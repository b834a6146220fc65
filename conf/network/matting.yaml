_target_: movos.MattingNetwork
width: 16
