# The Fashion-MNIST perceptron of the Keras tutorial, trained as its CIFAR-10 network is.
extends: cifar10
data:
  source: fashion-mnist
  size: 28
model:
  name: mlp
  hidden: [128]
  colour: grey
