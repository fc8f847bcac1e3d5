extends: dota/gliding_ses
model:
  backbone:
    ses: {layer: sa, noise_variance: 0}
