# deploy/make-certificates.sh deploy/tls
# export USER_ID=$(id -u) DATA=/folder/with/jobs
# docker compose -f deploy/compose.yaml run job          (add --profile gpu for a GPU worker)
name: downscaler

x-node: &node
  image: downscaler:cpu
  build: {context: .., dockerfile: deploy/Dockerfile}
  user: "${USER_ID:?set USER_ID to your own, so that the results and the key are yours}"
  volumes:
    - ${DATA:-..}:/data
    - ./tls:/tls:ro

x-worker-command: &worker-command >-
  dask worker tls://scheduler:8786 --nworkers 1 --nthreads 1 --no-dashboard
  --tls-ca-file /tls/ca.pem --tls-cert /tls/cert.pem --tls-key /tls/key.pem

services:
  scheduler:
    <<: *node
    command: >-
      dask scheduler --protocol tls --host 0.0.0.0 --port 8786 --dashboard-address 0.0.0.0:8787
      --tls-ca-file /tls/ca.pem --tls-cert /tls/cert.pem --tls-key /tls/key.pem
    ports:
      - 127.0.0.1:8787:8787   # the dashboard, for this machine only

  worker:
    <<: *node
    command: *worker-command
    depends_on: [scheduler]
    deploy: {replicas: 2}

  gpu-worker:
    <<: *node
    image: downscaler:gpu
    build: {context: .., dockerfile: deploy/Dockerfile, args: {DEVICE: cuda}}
    command: *worker-command
    profiles: [gpu]
    depends_on: [scheduler]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  job:
    <<: *node
    command: >-
      downscaler run /data/jobs/uib-${SCENARIO:-ssp585}.yaml --scheduler tls://scheduler:8786
      --tls-ca-file /tls/ca.pem --tls-cert /tls/cert.pem --tls-key /tls/key.pem
    profiles: [job]
    depends_on: [scheduler, worker]
