_target_: movos.FlowOnly
