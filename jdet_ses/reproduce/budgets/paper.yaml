# The shipped configs as they are, on all of the data given.
public_weights: true
aemd_images: 5000
