# The CIFAR-10 CNN of the Keras tutorial, scored on the official test set.
data:
  source: cifar10
  keep_together: []
  size: 32
  scaling: unit
model:
  name: cifar_cnn
  init: keras
train:
  optimizer: adam
  learning_rate: 0.001
  batch_size: 32
  epochs: 10
  calibrate: false
