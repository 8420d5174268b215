"""The GPs. These modules import TensorFlow, so call `startup` first, and import them only where a fit runs."""
