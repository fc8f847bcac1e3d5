# The paper gives no r for this run. We take that of Gliding+SES.
extends: imagenet/ses_net10
model:
  backbone:
    ses: {noise_variance: 0.005}
