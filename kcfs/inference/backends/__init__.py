"""The runtimes that run a network: PyTorch, ONNX Runtime and OpenVINO."""
