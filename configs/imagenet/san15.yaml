extends: imagenet/ses_net15
model:
  backbone:
    ses: {layer: sa}
