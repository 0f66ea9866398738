# KubeRay job: four workers with a GPU each.
# Set the image, the bucket and the MLflow server. If the job fails, the retry resumes the RUN.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: mist-gpu
spec:
  entrypoint: >-
    python /opt/mist/jobs/train.py s3://my-bucket/corpus --out s3://my-bucket/runs/mist-gpu
    model.topics=50 cluster.workers=4 cluster.device=cuda
  runtimeEnvYAML: |
    env_vars:
      RAY_JOB_STOP_WAIT_TIME_S: "600"
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # the head holds the driver; workers train
      template:
        spec:
          terminationGracePeriodSeconds: 600  # for the save of a job that is deleted
          containers:
            - name: ray-head
              image: mist-dist:cuda
              lifecycle: &draining
                preStop:
                  exec: {command: [python, /opt/mist/jobs/drain.py]}
              env: &environment
                # MLflow refuses a short host name, unless it is among its --allowed-hosts.
                - name: MLFLOW_TRACKING_URI
                  value: http://mlflow.default.svc.cluster.local:5000
              # AWS_ACCESS_KEY_ID and the like. Not needed if the service account has a role.
              envFrom: &credentials
                - secretRef:
                    name: mist-credentials
                    optional: true
              resources:
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: trainers
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            terminationGracePeriodSeconds: 600
            containers:
              - name: ray-worker
                image: mist-dist:cuda
                lifecycle: *draining
                env: *environment
                envFrom: *credentials
                resources:
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
