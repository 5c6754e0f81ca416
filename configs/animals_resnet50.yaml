# The rare-animals recipe with a pretrained ResNet-50, all of which learns.
# Not given by the tutorial: the head. Ours is one linear layer on the averaged feature map.
extends: animals
model:
  name: resnet50
train:
  method: gradient
