extends: quick/s2anet
model:
  backbone:
    ses: {noise_variance: 0.01}
