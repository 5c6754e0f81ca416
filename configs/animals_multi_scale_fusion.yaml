# The rare-animals recipe with MultiScaleFusion.
extends: animals
model:
  name: multi_scale_fusion
