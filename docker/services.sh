#!/usr/bin/env bash
# The services of compose.yaml as plain processes on loopback, until Ctrl-C.
#
#   docker/services.sh FOLDER     then, in another terminal:  source FOLDER/env
#
# Needs `python`, `ray` and `mlflow` from the project's environment, and `weed` from
# conda-forge's seaweedfs. S3_PORT, MLFLOW_PORT, RAY_PORT and JOBS_PORT change the ports;
# the three after S3_PORT and the one after JOBS_PORT are used too.
set -euo pipefail

folder=${1:?usage: services.sh FOLDER}
for program in python ray mlflow weed; do
  command -v "$program" >/dev/null || { echo "$program is not on the PATH" >&2; exit 2; }
done
mkdir -p "$folder"/{home,logs,s3}
cd "$folder"
folder=$PWD
: "${S3_PORT:=8333}" "${MLFLOW_PORT:=5000}" "${RAY_PORT:=6379}" "${JOBS_PORT:=8265}"

secret() { python -c 'import secrets; print(secrets.token_hex(16))'; }
(
  umask 077
  cat >env <<END
export AWS_ACCESS_KEY_ID=$(secret) AWS_SECRET_ACCESS_KEY=$(secret)
export AWS_DEFAULT_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true
export AWS_ENDPOINT_URL=http://127.0.0.1:$S3_PORT
export MLFLOW_TRACKING_URI=http://127.0.0.1:$MLFLOW_PORT
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN=$(secret)
unset AWS_PROFILE AWS_SESSION_TOKEN
END
)
# shellcheck source=/dev/null
source ./env
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI='' MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled:// RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
echo '{}' >home/ray_bootstrap_config.yaml # without it Ray asks the cloud's metadata service

declare -A started
stop() {
  for pid in "${started[@]}"; do kill "$pid" 2>/dev/null || true; done
  wait
}
trap stop EXIT
trap 'exit 130' INT TERM

answers() {
  python -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1], timeout=5)' "$1" 2>/dev/null
}

start() { # NAME HEALTH_URL COMMAND...
  for _ in 1 2 3; do # on a busy machine, Ray may give up on its own agents
    "${@:3}" >"logs/$1.log" 2>&1 &
    started[$1]=$!
    local deadline=$((SECONDS + 300))
    while kill -0 "${started[$1]}" 2>/dev/null; do
      answers "$2" && return
      ((SECONDS < deadline)) || break 2
      sleep 2
    done
    wait "${started[$1]}" || true
  done
  echo "$1 did not start; see $folder/logs/$1.log" >&2
  exit 1
}

agent_port=$((JOBS_PORT + 1))
# At Ray's usual niceness of 15, any other busy program starves the workers.
start ray "http://127.0.0.1:$agent_port/api/local_raylet_healthz" \
  env HOME="$folder/home" RAY_worker_niceness=0 ray start --block --head --port "$RAY_PORT" \
  --dashboard-host 127.0.0.1 --dashboard-port "$JOBS_PORT" --dashboard-agent-listen-port $agent_port
start s3 "$AWS_ENDPOINT_URL/healthz" \
  weed server -dir=s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
  -master.volumeSizeLimitMB=1024 -volume.max=0 -volume.preStopSeconds=0 \
  -s3 -s3.port="$S3_PORT" -s3.port.iceberg=0 \
  -master.port=$((S3_PORT + 1)) -volume.port=$((S3_PORT + 2)) -filer.port=$((S3_PORT + 3))
python -c "import s3fs; s3fs.S3FileSystem().makedirs('mist', exist_ok=True)"
start mlflow "$MLFLOW_TRACKING_URI/health" \
  mlflow server --host 127.0.0.1 --port "$MLFLOW_PORT" --workers 1 \
  --backend-store-uri "sqlite:///$folder/mlflow.db" --artifacts-destination "$folder/artifacts"

cat <<END
Ready. In another terminal:
  source $folder/env
  mist submit s3://mist/CORPUS --out s3://mist/runs/NAME --address http://127.0.0.1:$JOBS_PORT
MLflow is at $MLFLOW_TRACKING_URI
END
wait -n
echo "A service has ended; see $folder/logs" >&2
exit 1
