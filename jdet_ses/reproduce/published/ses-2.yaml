title: "SES-Net, table II: ImageNet classification"
published_on: ImageNet's 50,000 validation images, in 1,000 classes
labels: [Method]
columns: {Top-1 (%): top1, Top-5 (%): top5, Params (M): params, FLOPs (G): flops}
rows:
  - label: [ResNet26]
    config: imagenet/resnet26
    published: [73.6, 91.7, 13.7, 2.4]
  - label: [SAN10]
    config: imagenet/san10
    published: [75.1, 92.3, 10.5, 2.1]
  - label: [SES-Net10]
    config: imagenet/ses_net10
    published: [76.4, 93.0, 10.6, 2.1]
  - label: [ResNet38]
    config: imagenet/resnet38
    published: [76.0, 93.0, 19.6, 3.2]
  - label: [SAN15]
    config: imagenet/san15
    published: [76.6, 93.1, 14.1, 2.9]
  - label: [SES-Net15]
    config: imagenet/ses_net15
    published: [77.5, 93.7, 14.2, 3.0]
  - label: [ResNet50]
    config: imagenet/resnet50
    published: [76.9, 93.5, 25.6, 4.1]
  - label: [DCNv2-C]
    config: imagenet/dcnv2_c
    published: [75.5, 92.6, 26.4, 4.3]
  - label: [SAN19]
    config: imagenet/san19
    published: [76.9, 93.4, 17.6, 3.7]
  - label: [SES-Net19]
    config: imagenet/ses_net19
    published: [77.8, 93.8, 17.8, 3.8]
