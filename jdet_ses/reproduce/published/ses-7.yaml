title: "SES-Net, table VII: the noise's variance, and the inputs that get it"
published_on: DOTA-v1.0's test split, after training on train and val
labels: [Method]
columns: {mAP (%): map}
rows:
  - label: [Gliding+SES-r=0.001]
    config: dota/gliding_ses
    pretrain: imagenet/resnet101_ses
    set: [model.backbone.ses.noise_variance=0.001]
    published: [75.86]
  - label: [Gliding+SES-r=0.005]
    config: dota/gliding_ses
    pretrain: imagenet/resnet101_ses
    set: [model.backbone.ses.noise_variance=0.005]
    published: [76.84]
  - label: [Gliding+SES-r=0.02]
    config: dota/gliding_ses
    pretrain: imagenet/resnet101_ses
    set: [model.backbone.ses.noise_variance=0.02]
    published: [76.45]
  - label: [Gliding+SES-r=0.08]
    config: dota/gliding_ses
    pretrain: imagenet/resnet101_ses
    set: [model.backbone.ses.noise_variance=0.08]
    published: [75.72]
  - label: [Gliding+SES-r=0.32]
    config: dota/gliding_ses
    pretrain: imagenet/resnet101_ses
    set: [model.backbone.ses.noise_variance=0.32]
    published: [75.80]
  - label: [Gliding+SES-Random-QKV]
    config: dota/gliding_ses
    pretrain: imagenet/resnet101_ses
    set: ["model.backbone.ses.noisy=[q, k, v]"]
    published: [75.23]
  - label: [Gliding+SES-Random-QK]
    config: dota/gliding_ses
    pretrain: imagenet/resnet101_ses
    set: ["model.backbone.ses.noisy=[q, k]"]
    published: [76.84]
  - label: [Gliding+SES-Random-QV]
    config: dota/gliding_ses
    pretrain: imagenet/resnet101_ses
    set: ["model.backbone.ses.noisy=[q, v]"]
    published: [74.02]
  - label: [Gliding+SES-Random-KV]
    config: dota/gliding_ses
    pretrain: imagenet/resnet101_ses
    set: ["model.backbone.ses.noisy=[k, v]"]
    published: [75.21]
  - label: [Gliding+SES-Random-Q]
    config: dota/gliding_ses
    pretrain: imagenet/resnet101_ses
    set: ["model.backbone.ses.noisy=[q]"]
    published: [75.78]
  - label: [Gliding+SES-Random-K]
    config: dota/gliding_ses
    pretrain: imagenet/resnet101_ses
    set: ["model.backbone.ses.noisy=[k]"]
    published: [75.87]
  - label: [Gliding+SES-Random-V]
    config: dota/gliding_ses
    pretrain: imagenet/resnet101_ses
    set: ["model.backbone.ses.noisy=[v]"]
    published: [75.74]
