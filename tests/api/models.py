"""A small convolutional model with a known answer."""

from tests.frontends.onnx_models import model, node, random, run_onnxruntime


def convnet(shape=(1, 3, 40, 40), seed=0):
    nodes = [
        node("Conv", "x w1", "a", pads=[1, 1, 1, 1], name="first"),
        node("Relu", "a", "b"),
        node("Conv", "b w2", "y", strides=[2, 2], pads=[1, 1, 1, 1], name="second"),
        node("GlobalAveragePool", "y", "mean"),
    ]
    weights = {"w1": random(24, 3, 3, 3, seed=seed) / 5, "w2": random(20, 24, 3, 3) / 15}
    return model(nodes, {"x": shape}, weights, outputs="y mean")


def answer(proto, x):
    return run_onnxruntime(proto, {"x": x})
