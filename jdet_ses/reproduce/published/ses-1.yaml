title: "SES-Net, table I: average earth mover's distance (lower is better)"
published_on: 5,000 of ImageNet's validation images
notes:
  - The paper gives neither the transformations' ranges nor the distance's unit, so compare the
    measured rows with each other rather than with the published ones.
labels: [Method]
columns: {Rotation: rotation, Reflection: reflection, Skew: skew, Scale: scale}
rows:
  - label: [SAN10]
    config: imagenet/san10
    published: [0.0122, 0.0068, 0.0067, 0.0072]
  - label: [SES-Net10]
    config: imagenet/ses_net10
    published: [0.0065, 0.0032, 0.0063, 0.0058]
  - label: [SAN15]
    config: imagenet/san15
    published: [0.0110, 0.0057, 0.0067, 0.0071]
  - label: [SES-Net15]
    config: imagenet/ses_net15
    published: [0.0061, 0.0029, 0.0061, 0.0057]
  - label: [DCNv2]
    note: These are MMDetection's weights, trained on COCO.
    published: [0.0293, 0.0243, 0.0225, 0.0068]
  - label: [DCNv2-C]
    config: imagenet/dcnv2_c
    published: [0.0267, 0.0215, 0.0199, 0.0063]
  - label: [SAN19]
    config: imagenet/san19
    published: [0.0099, 0.0050, 0.0062, 0.0065]
  - label: [SES-Net19]
    config: imagenet/ses_net19
    published: [0.0059, 0.0028, 0.0059, 0.0055]
