extends: imagenet/resnet101
model:
  backbone: {deformable_stages: 1}
