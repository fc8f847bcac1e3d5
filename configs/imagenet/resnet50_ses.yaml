extends: imagenet/resnet50
model:
  backbone: {ses: {}}
