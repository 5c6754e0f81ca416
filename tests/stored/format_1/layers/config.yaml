seed: 0
device: auto
data:
  source: /tmp/photos
  split: 0.3
  group: null
  keep_together:
  - copies
  - bursts
  class_level: null
  label_column: null
  encoding: null
  size:
  - 8
  - 8
  scaling: imagenet
model:
  name: mlp
  args: {}
  pretrained: true
  weights: null
  freeze: 0.0
  pool: true
  hidden:
  - 8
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
  epochs: 4
  batch_size: 8
  optimizer: adam
  learning_rate: 0.01
  backbone_rate: 1.0
  weight_decay: 0.0
  schedule: constant
  warmup: 0.0
  step_epochs: 30.0
  label_smoothing: 0.0
  average: 0.0
  balance: false
  patience: 3
  calibrate: true
  checkpoint_every: 1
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
  recall: {}
report:
  heat_maps: false
