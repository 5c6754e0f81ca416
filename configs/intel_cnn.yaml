# The Intel scenes CNN. Add the folder that holds seg_train and seg_test to the command.
data:
  split: 0.3
  keep_together: []
  size: 150
  scaling: raw
model:
  name: scenes_cnn
  colour: bgr
  init: keras
train:
  optimizer: adam
  learning_rate: 0.0001
  batch_size: 32
  epochs: 35
  calibrate: false
