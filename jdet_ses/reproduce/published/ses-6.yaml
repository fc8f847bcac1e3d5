title: "SES-Net, table VI: randomized normalization on ImageNet"
published_on: ImageNet's 50,000 validation images, in 1,000 classes
notes:
  - The paper gives no noise variance for SES-Net10+RNM. It is 0.005 here.
labels: [Method]
columns: {Top-1 (%): top1, Top-5 (%): top5}
rows:
  - label: [SES-Net10+RNM]
    config: imagenet/ses_net10_rnm
    published: [76.24, 92.98]
  - label: [SES-Net10]
    config: imagenet/ses_net10
    published: [76.40, 93.04]
