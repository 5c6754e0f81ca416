# Train from nothing, with no pretrained weights.
data:
  size: 64
model:
  name: small_resnet
  pretrained: false
augment:
  resize: 80
  crop: 0.4
  flip: true
  policy: trivial
  erase: 0.1
train:
  optimizer: adamw
  learning_rate: 0.003
  weight_decay: 0.05
  schedule: cosine
  warmup: 0.1
  label_smoothing: 0.1
  balance: true
  batch_size: 32
  epochs: 100
