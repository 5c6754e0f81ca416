Global:
  model_name: mlp
PreProcess:
  transform_ops:
  - ResizeImage:
      size:
      - 8
      - 8
      interpolation: bilinear
      backend: pil
  - NormalizeImage:
      scale: 0.00392156862745098
      mean:
      - 0.485
      - 0.456
      - 0.406
      std:
      - 0.229
      - 0.224
      - 0.225
      order: ''
      channel_num: 3
  - ToCHWImage: null
PostProcess:
  Topk:
    topk: 3
    label_list:
    - blue
    - green
    - red
paddlecls:
  format_version: 1
  description: mlp
  has_own_layer: false
  trained_on: photos
  classes:
  - blue
  - green
  - red
  preprocess:
    size:
    - 8
    - 8
    mean:
    - 0.485
    - 0.456
    - 0.406
    std:
    - 0.229
    - 0.224
    - 0.225
  unfamiliar_below: 0.9483264684677124
  thresholds: {}
  trained_digests: 2aYa/MYolRB8ri8LIL1zEVHQkxhnvQcYENOeYkHcpRlyJ6c2Yo3bK1wB+M/Ir5wsP+uL4yekeTjARC51UrlhRc3xHrqCtcBRgswCbkyKgFv+f33Ou18aX2X64z2Jq/FgOQlDzLwtbWOGLt/2xFiTZjYppz8erTByXiAVe3L9XoQzPg1PwfiMhjDfK2OqfuGKc8dEPCX9C5TYeXBIJfUyxadeYs4GbVnTJAFqV2P9cdu3D6xZODe+5W1Iq5mRiNvu
  choosing_digests: 6ZHZMurRGj0bft3RpdwLPy5KKyk2tCGDl/UhMvEMFIntSBMsKfukjx/xXjB+FiqW/U6rxooKj55NLeGUTLT5tdv83eVnUvK8l9hJl9aR78ogd9tlB59z2DJmjsVLiu/2
