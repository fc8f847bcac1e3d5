extends: imagenet/ses_net10
model:
  backbone:
    ses: {layer: sa}
