#!/usr/bin/env bash
# On several machines, run this on each, with NNODES, NODE_RANK and MASTER_ADDR set.
set -euo pipefail
usage="usage: dist_train.sh CONFIG GPUS [options of fpt train]"
config=${1:?$usage}
gpus=${2:?$usage}

exec torchrun --nproc-per-node="$gpus" --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" \
  --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
  "$(dirname "$0")/train.py" "$config" --launcher pytorch "${@:3}"
