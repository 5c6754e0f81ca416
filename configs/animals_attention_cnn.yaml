# The rare-animals recipe with MyCNN with attention.
extends: animals
model:
  name: attention_cnn
