"""Where a run's results go: the terminal, its folder, TensorBoard, W&B and ONNX files."""
