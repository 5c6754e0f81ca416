# The rare-animals recipe with an untrained VGG-11, and the head of animals_resnet50.
extends: animals_resnet50
model:
  name: vgg11
  pretrained: false
