# RAFT, or DIS with backbone.pretrained=false: a run from scratch downloads nothing.
_target_: movos.flow.estimators.paper_estimator
pretrained: ${oc.select:backbone.pretrained,true}
