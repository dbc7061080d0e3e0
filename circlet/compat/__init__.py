"""Other runtimes' Python interfaces, on circlet: `litert`, `tflm` and `tico`."""
