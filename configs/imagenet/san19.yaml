extends: imagenet/ses_net19
model:
  backbone:
    ses: {layer: sa}
