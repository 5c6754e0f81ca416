# The rare-animals recipe with MyCNN.
extends: animals
model:
  name: my_cnn
