"""A policy as an ONNX model. Only a user's own encoder needs PyTorch for that."""
