extends: quick/ses_net
model:
  backbone:
    ses: {layer: sa}
