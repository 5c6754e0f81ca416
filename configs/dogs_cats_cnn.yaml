# The dogs-and-cats tutorial's own CNN. Add the folder of cat.0.jpg, dog.0.jpg, … to the command.
# Not given by the tutorial, and so ours: everything under `train`, and the smallest crop.
data:
  split: 0.2
  keep_together: []
  size: 64
model:
  name: dogs_cats_cnn
  init: torch
augment:
  resize: 75
  crop: 0.8
  flip: true
train:
  optimizer: adam
  learning_rate: 0.002
  schedule: cosine
  warmup: 0.1
  batch_size: 64
  epochs: 12
  calibrate: false
