#!/bin/sh
# Make the TLS keys for one cluster, and a Dask configuration that requires them.
#
#     cluster/make_certificates.sh ~/textloc-tls
#     export DASK_CONFIG=~/textloc-tls/dask.yaml
#
# Whoever can read the directory can run code on the cluster. Every machine needs it, at the same path.
set -eu
directory=${1:?usage: make_certificates.sh NEW_DIRECTORY}
days=365

umask 077
mkdir "$directory"
cd "$directory"

# The authority signs one certificate and its key is dropped, so that no other can be made. Dask checks no host names.
new_key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days $days"
# shellcheck disable=SC2086
openssl req -x509 $new_key -subj /CN=textloc-authority -keyout authority.key -out authority.pem \
    -addext keyUsage=critical,keyCertSign
# shellcheck disable=SC2086
openssl req -x509 $new_key -subj /CN=textloc-member -keyout member.key -out member.pem \
    -CA authority.pem -CAkey authority.key -addext basicConstraints=critical,CA:FALSE
rm authority.key

here=$(pwd | sed "s/'/''/g")
cat > dask.yaml <<END
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: '$here/authority.pem'
      scheduler: &member
        cert: '$here/member.pem'
        key: '$here/member.key'
      worker: *member
      client: *member
END
echo "Now, on every machine: export DASK_CONFIG='$PWD/dask.yaml'" >&2
