# The SES layers start afresh in a public ResNet-101. For the paper's route, pretrain
# imagenet/resnet101_ses and pass it as --init.
extends: dota/gliding
model:
  backbone:
    ses: {noise_variance: 0.005}
train:
  lr: 0.1
  schedule: {kind: cosine}
