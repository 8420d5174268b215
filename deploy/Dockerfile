# From the repository's root:
#   docker build -f deploy/Dockerfile -t downscaler:cpu .
#   docker build -f deploy/Dockerfile -t downscaler:gpu --build-arg DEVICE=cuda .
FROM mambaorg/micromamba:2.3.2

ARG DEVICE=cpu
WORKDIR /tmp/source
COPY --chown=57439:57439 . .
# The build machine needs no GPU; the override tells the solver to assume one.
RUN sed -i "s/=cpu\*/=${DEVICE}*/" environment.yml \
    && CONDA_OVERRIDE_CUDA=12.6 micromamba install --yes --name base --file environment.yml \
    && micromamba run --name base pip install --no-cache-dir . \
    && micromamba clean --all --yes

ENV PATH=/opt/conda/bin:$PATH \
    MPLCONFIGDIR=/tmp/matplotlib \
    MALLOC_ARENA_MAX=1 \
    MALLOC_TRIM_THRESHOLD_=268435456 \
    MALLOC_MMAP_THRESHOLD_=33554432
# The base image's own user, by number so that Kubernetes can see that it is not root.
USER 57439
WORKDIR /data
CMD ["downscaler", "--help"]
