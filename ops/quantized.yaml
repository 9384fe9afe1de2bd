# Values in GGUF's block formats. `blocks` is uint8, with a row's bytes along its last dimension,
# and `type` is GGUF's number for the format. matmul.yaml has the products of such weights.

- op: "dequantize(blocks: Tensor, type: int) -> Tensor"
  doc: "The float32 values of rows of GGUF blocks."
  shape: unpacked_shape(blocks, type)
  out_dtype: DType::Float32
  contiguous: [blocks]
  split: "*rows _ -> *rows _"
  grad: none
  test:
    torch: "dequantized(blocks, type)"
    dtypes: [float32]
    args:
      - "quantized(2, 3, 64), 2"
      - "quantized(3, 3, 96), 3"
      - "quantized(6, 2, 3, 32), 6"
      - "quantized(7, 64), 7"
      - "quantized(8, 5, 64)[:, :34], 8"
      - "quantized(8, 0, 32), 8"
      - "quantized(12, 131, 1024), 12"
      - "quantized(13, 3, 512), 13"
      - "quantized(14, 3, 512), 14"

- op: "quantize(x: Tensor, type: int) -> Tensor"
  doc: "Rows as Q8_0 (type 8) or Q4_0 (type 2) blocks, rounded as llama.cpp rounds them."
  infer: require_narrow_float(x)
  shape: quantized_shape(x, type)
  out_dtype: DType::UInt8
  contiguous: [x]
  can_fail: true
  split: "*rows _ -> *rows _"
  grad: none
  test:
    torch: "requantized(x, type)"
    dtypes: [float32, half]
    args: ["randn(3, 64), 8", "randn(96, 3).T, 2", "randn(32) * 0, 2", "randn(131, 1024), 8", "randn(131, 1024), 2"]
