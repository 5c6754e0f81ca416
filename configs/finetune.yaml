# Fine-tune a pretrained backbone on your pictures. -o model.name=resnet34 picks another.
data:
  size: 154
model:
  name: dinov2_small
  freeze: 0.6
  init: zero
augment:
  crop: 0.6
  flip: true
  policy: trivial
train:
  method: gradient
  optimizer: adamw
  learning_rate: 0.001
  backbone_rate: 0.04
  weight_decay: 0.05
  schedule: cosine
  warmup: 0.1
  label_smoothing: 0.1
  balance: true
  batch_size: 16
  epochs: 6
