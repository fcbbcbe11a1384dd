#!/bin/sh
# Start a scheduler that takes TLS connections at HOST, port 8786. Further arguments go to `dask scheduler`.
#
#     cluster/scheduler.sh HOST
set -eu
: "${DASK_CONFIG:?is not set: run make_certificates.sh first}"
host=${1:?usage: scheduler.sh HOST [OPTION...]}
shift

# The dashboard has no password, so it stays on loopback: reach it through `ssh -L 8787:localhost:8787 HOST`.
exec dask scheduler --protocol tls --host "$host" --port 8786 --dashboard-address 127.0.0.1:8787 "$@"
