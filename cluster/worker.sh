#!/bin/sh
# Start a worker on this machine's cores. Further arguments go to `dask worker`, such as --nthreads 8.
#
#     cluster/worker.sh tls://HOST:8786
set -eu
: "${DASK_CONFIG:?is not set: run make_certificates.sh first}"
scheduler=${1:?usage: worker.sh tls://HOST:PORT [OPTION...]}
shift

# One worker is enough for a machine: it has a thread for each core, and textloc gives each thread a process.
exec dask worker "$scheduler" --death-timeout 120 --no-dashboard --dashboard-address 127.0.0.1:0 "$@"
