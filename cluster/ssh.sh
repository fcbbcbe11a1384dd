#!/bin/bash
# Run a scheduler on this machine, and a worker on each of the others over SSH, until Ctrl-C.
#
#     cluster/ssh.sh THIS_HOST WORKER_HOST...
#
# THIS_HOST is the name by which the others reach this machine. Each needs the Python environment, this directory and
# the keys at the same paths as here, as a shared home directory gives, and must let you in without a password.
set -eu
: "${DASK_CONFIG:?is not set: run make_certificates.sh first}"
: "${2:?usage: ssh.sh THIS_HOST WORKER_HOST...}"
host=$1
shift
recipes=$(cd "$(dirname "$0")" && pwd)
programs=$(dirname "$(command -v dask)")

trap 'jobs -pr | xargs -r kill' EXIT
"$recipes/scheduler.sh" "$host" &
scheduler=$!

worker=$(printf '%q ' env "DASK_CONFIG=$DASK_CONFIG" "PATH=$programs:$PATH" "$recipes/worker.sh" "tls://$host:8786")
for machine in "$@"; do
    # With a terminal, the worker ends when the connection does.
    ssh -tt -o BatchMode=yes -- "$machine" "exec $worker" < /dev/null &
done
echo "In another terminal: textloc annotate SOURCE -o OUT --scheduler tls://$host:8786" >&2
wait "$scheduler"
