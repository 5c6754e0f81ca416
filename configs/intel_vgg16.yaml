# Intel scenes: a head on VGG-16's feature map, which is computed once.
# Not given by the tutorial: the input's scaling. Ours is the one that these weights were trained with.
data:
  split: 0.2
  keep_together: []
  size: 150
model:
  name: vgg16
  freeze: true
  pool: false
  hidden: [180, 140, 120, 50]
  dropout: [0, 0, 0.5, 0.5]
  init: keras
train:
  method: gradient
  optimizer: adam
  learning_rate: 0.001
  batch_size: 128
  epochs: 15
  calibrate: false
