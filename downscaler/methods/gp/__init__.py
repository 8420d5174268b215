"""The GPflow models. Importing this starts TensorFlow, so only fitting does, on a worker."""

import os

# TensorFlow reads these once, as it starts. A worker has one core and shares its GPU.
for _name, _value in {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
}.items():
    os.environ.setdefault(_name, _value)
