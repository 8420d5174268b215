from downscaler.model.gp.startup import start_gpflow

start_gpflow()  # before these tests import the GPs, so that TensorFlow runs as it does in a fit
