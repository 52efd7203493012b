"""The neural nets. OpenCV runs the convolutional ones, from a TFLite file or an ONNX graph."""
