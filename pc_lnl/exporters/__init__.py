"""Writing a model for other runtimes, and checking the result."""

FORMATS = ("savedmodel", "onnx")
