# The rare-animals tutorial. Add a folder or zip of real photos to the command to train on those.
data:
  source: sample:animals
  split: tutorial       # pictures 0, 8, 16, … of each class are for evaluation
  keep_together: []     # the tutorial does not look for copies
  size: 64
model:
  name: dense_cnn       # or my_cnn, multi_scale_fusion, attention_cnn
train:
  optimizer: sgd
  learning_rate: 0.001
  batch_size: 100
  epochs: 50
  calibrate: false      # the tutorial's plain softmax
