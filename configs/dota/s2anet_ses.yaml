# The SES layers start afresh in a public ResNet-50. For the paper's route, pretrain
# imagenet/resnet50_ses and pass it as --init, or run the `paper` recipe.
extends: dota/s2anet
model:
  backbone:
    ses: {noise_variance: 0.01}
