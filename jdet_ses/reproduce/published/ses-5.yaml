title: "SES-Net, table V: ablations on DOTA"
published_on: DOTA-v1.0's test split, after training on train and val
notes:
  - RBN is the paper's name here for the randomized normalization module (RNM).
  - The paper gives no noise variance for Gliding+SA+RNM. It is Gliding+SES's 0.005 here.
labels: [Method]
columns: {mAP (%): map, B-Params (M): params, B-FLOPs (G): flops}
rows:
  - label: [Gliding]
    config: dota/gliding
    published: [74.82, 44.5, 7.8]
  - label: [Gliding+DCNv2]
    config: dota/gliding_dcnv2
    pretrain: imagenet/resnet101_dcnv2
    published: [75.26, 44.9, 7.8]
  - label: [Gliding+SA]
    config: dota/gliding_sa
    pretrain: imagenet/resnet101_sa
    published: [75.81, 38.4, 7.6]
  - label: [Gliding+SA+RNM]
    config: dota/gliding_sa
    pretrain: imagenet/resnet101_sa
    set: [model.backbone.ses.noise_variance=0.005]
    published: [75.84, 38.4, 7.6]
  - label: [Gliding+SES w/o RBN]
    config: dota/gliding_ses
    pretrain: imagenet/resnet101_ses
    set: [model.backbone.ses.noise_variance=0]
    published: [76.10, 38.5, 7.6]
  - label: [Gliding+SES]
    config: dota/gliding_ses
    pretrain: imagenet/resnet101_ses
    published: [76.84, 38.5, 7.6]
