"""Stand-ins for other runtimes' Python interfaces: the modules `onnxruntime` and `litert`."""
