"""PyTorch itself, and writing ONNX with it. Only training, scoring and export load this."""
