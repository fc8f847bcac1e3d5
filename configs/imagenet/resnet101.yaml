extends: imagenet/ses_net10
model:
  backbone: {kind: resnet, depth: 101}
