extends: dota/gliding_ses
model:
  backbone: {ses: null, deformable_stages: 1}
