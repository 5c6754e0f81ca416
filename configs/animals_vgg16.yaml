# The rare-animals recipe with a pretrained VGG-16, and the head of animals_resnet50.
extends: animals_resnet50
model:
  name: vgg16
