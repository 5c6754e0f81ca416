# Intel scenes: ten heads on the same features, each trained on its own draw of the pictures.
extends: intel_vgg16
seed: 1997
data:
  split: 0.1
model:
  hidden: [[50, 99]]
  dropout: []
  bag: 10
  bag_share: 0.8
train:
  epochs: 10
