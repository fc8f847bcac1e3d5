extends: imagenet/resnet50
model:
  backbone: {depth: 26}
