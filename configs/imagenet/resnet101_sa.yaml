extends: imagenet/resnet101
model:
  backbone:
    ses: {layer: sa}
