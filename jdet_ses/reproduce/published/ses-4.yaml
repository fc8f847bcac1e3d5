title: "SES-Net, table IV: the size of the detectors' backbones"
labels: [Method]
columns: {B-Params (M): params, B-FLOPs (G): flops}
rows:
  - label: [Gliding]
    config: dota/gliding
    published: [44.5, 7.8]
  - label: [Gliding+SES]
    config: dota/gliding_ses
    published: [38.5, 7.6]
  - label: [S²ANet]
    config: dota/s2anet
    published: [25.6, 4.1]
  - label: [S²ANet+SES]
    config: dota/s2anet_ses
    published: [19.5, 3.9]
