"""Writes a graph of core ops as a standard ONNX model."""

from edgekiln.writer.model import save_onnx, to_onnx

__all__ = ["save_onnx", "to_onnx"]
