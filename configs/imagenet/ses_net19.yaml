extends: imagenet/ses_net10
model:
  backbone: {depth: 19}
