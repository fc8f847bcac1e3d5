extends: quick/a2s_det
model:
  assigner: {kind: max_iou}
  coder: plain
