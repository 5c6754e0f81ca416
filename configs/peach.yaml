# The peach-grading perceptron. Add the folder that holds train/class0/0/… and test/… to the command.
# The tutorial's second softmax layer is a mistake, and is left out.
# On bright photos its rate kills every ReLU: if the loss sticks, add -o train.learning_rate=0.0001.
data:
  keep_together: []
  size: [240, 320]
  scaling: unit
model:
  name: mlp
  hidden: [128, 64]
train:
  optimizer: momentum
  learning_rate: 0.01     # the tutorial's 0.01/128 and 0.0002×128 are for a summed loss
  weight_decay: 0.0002
  schedule: step
  step_epochs: 781.25     # 5,000,000 pictures, at 6,400 an epoch
  batch_size: 128
  epochs: 20
  checkpoint_every: 2
  log_every: 5
  calibrate: false
