seed: 0
device: auto
data:
  source: /tmp/photos
  split: auto
  group: null
  keep_together:
  - copies
  - bursts
  class_level: null
  label_column: null
  encoding: null
  size:
  - 32
  - 32
  scaling: imagenet
model:
  name: mobilenet_v3
  args: {}
  pretrained: true
  weights: null
  freeze: 0.0
  pool: true
  hidden: []
  dropout: []
  activation: relu
  bag: 1
  bag_share: 0.8
  colour: rgb
  init: paddle
train:
  method: auto
  effort: normal
  precision: auto
  epochs: 50
  batch_size: 100
  optimizer: sgd
  learning_rate: 0.001
  backbone_rate: 1.0
  weight_decay: 0.0
  schedule: constant
  warmup: 0.0
  step_epochs: 30.0
  label_smoothing: 0.0
  average: 0.0
  balance: false
  patience: null
  calibrate: true
  checkpoint_every: null
  log_every: null
  fast_ops: true
augment:
  resize: null
  crop: 1.0
  flip: false
  policy: 'off'
  erase: 0.0
  mixup: 0.0
  cutmix: 0.0
decision:
  recall:
    red: 0.7
report:
  heat_maps: false
