"""Writing a checkpoint as an ONNX or OpenVINO model."""
