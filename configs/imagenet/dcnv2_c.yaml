extends: imagenet/resnet50
model:
  backbone: {deformable_stages: 3}
