# Dogs and cats on the joined feature maps of ResNet-34 and VGG-16.
# Ours: the first two of each backbone's five stages stay frozen, which saves a third of the time.
extends: dogs_cats_resnet34
model:
  name: resnet34+vgg16
  freeze: 0.4
train:
  backbone_rate: 0.1
  epochs: 1
