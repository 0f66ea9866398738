# A Ray head, two workers, MLflow and an S3 store, published on loopback only.
# RAY_AUTH_TOKEN, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are yours to choose and export.
name: mist

x-image: &image
  image: mist-dist:cpu
  build:
    context: ..
    dockerfile: docker/Dockerfile
    target: cpu
  init: true

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?choose a key for the S3 store}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?choose a secret for the S3 store}

x-node: &node
  <<: *image
  shm_size: 2gb
  environment:
    <<: *keys
    AWS_DEFAULT_REGION: us-east-1
    AWS_EC2_METADATA_DISABLED: "true"
    AWS_ENDPOINT_URL: http://s3:8333
    MLFLOW_TRACKING_URI: http://mlflow:5000
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?choose a token for Ray}

x-check: &check
  interval: 5s
  timeout: 10s
  retries: 30

services:
  s3:
    image: chrislusf/seaweedfs:4.18
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
      -master.volumeSizeLimitMB=1024 -volume.max=0 -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment: *keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    healthcheck:
      <<: *check
      test: wget -q -O /dev/null http://127.0.0.1:8333/healthz

  bucket:
    <<: *node
    command: [python, -c, "import s3fs; s3fs.S3FileSystem().makedirs('mist', exist_ok=True)"]
    depends_on:
      s3: {condition: service_healthy}

  mlflow:
    <<: *image
    command: >-
      mlflow server --host 0.0.0.0 --port 5000 --workers 1
      --backend-store-uri sqlite:////data/mlflow.db --artifacts-destination /data/artifacts
      --allowed-hosts mlflow:5000,localhost:5000,127.0.0.1:5000
    environment:
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["mlflow:/data"]
    healthcheck:
      <<: *check
      test: wget -q -O /dev/null http://127.0.0.1:5000/health

  ray-head:
    <<: *node
    command: ray start --block --head --port 6379 --num-cpus 0 --dashboard-host 0.0.0.0
    ports: ["127.0.0.1:8265:8265"]
    depends_on:
      bucket: {condition: service_completed_successfully}
      mlflow: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: ray health-check --address 127.0.0.1:6379

  ray-worker:
    <<: *node
    command: ray start --block --address ray-head:6379 --num-cpus ${WORKER_CPUS:-2}
    restart: on-failure
    deploy:
      replicas: ${WORKERS:-2}
    depends_on:
      ray-head: {condition: service_healthy}

volumes:
  s3:
  mlflow:
