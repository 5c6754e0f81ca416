# Dogs and cats on ResNet-34's feature map. The tutorial never stops the backbone's gradients, so
# it is fine-tuned here; -o model.freeze=true gives what the tutorial meant.
# Not given by the tutorial, and so ours: everything under `train`.
extends: dogs_cats_cnn
model:
  name: resnet34
  pool: false
  hidden: [256]
  activation: linear
  dropout: [0.25]
train:
  method: gradient
  learning_rate: 0.001
  backbone_rate: 0.2
  epochs: 2
