# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t mist-dist:cpu .
#   docker build -f docker/Dockerfile --target cuda -t mist-dist:cuda .

FROM python:3.14-slim-trixie AS base
# KubeRay's health checks call wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 mist \
    && install -d -o mist /data
# Without this file Ray asks the cloud's metadata service where it runs.
RUN echo '{}' > /home/mist/ray_bootstrap_config.yaml
ENV PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled:// \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI=""

FROM base AS package
COPY pyproject.toml README.md /src/
COPY mist_dist /src/mist_dist
RUN pip wheel --no-deps --wheel-dir /wheels /src

FROM base AS cuda
# PyPI's torch brings its own CUDA and NCCL libraries; the container runtime adds the driver.
# This release is built for CUDA 13.2, which needs NVIDIA's driver 580 or later on the host.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN pip install torch==2.16.0
RUN --mount=from=package,source=/wheels,target=/wheels pip install /wheels/*.whl "ray==2.61.0"
COPY jobs /opt/mist/jobs
USER mist
WORKDIR /home/mist
CMD ["mist", "--help"]

FROM base AS cpu
RUN pip install --index-url https://download.pytorch.org/whl/cpu torch==2.16.0
RUN --mount=from=package,source=/wheels,target=/wheels pip install /wheels/*.whl "ray==2.61.0"
COPY jobs /opt/mist/jobs
USER mist
WORKDIR /home/mist
CMD ["mist", "--help"]
