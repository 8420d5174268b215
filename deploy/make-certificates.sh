#!/bin/sh
# Make a private certificate authority, and one certificate for scheduler, workers and jobs.
# Whoever can read key.pem can run code on the cluster.
set -eu
folder=${1:?usage: make-certificates.sh FOLDER}
umask 077
mkdir "$folder"
cd "$folder"
new_key="-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
# shellcheck disable=SC2086
openssl req -x509 $new_key -days 825 -subj /CN=downscaler-ca -keyout ca-key.pem -out ca.pem \
    -addext keyUsage=critical,keyCertSign
# shellcheck disable=SC2086
openssl req -x509 $new_key -days 825 -subj /CN=downscaler -keyout key.pem -out cert.pem \
    -CA ca.pem -CAkey ca-key.pem -addext basicConstraints=critical,CA:FALSE
rm ca-key.pem
