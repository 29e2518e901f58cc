"""Export a policy as an ONNX model. That needs PyTorch only if the encoder is the user's own."""
