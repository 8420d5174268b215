# A standing cluster on the Dask operator. It needs a ReadWriteMany claim `downscaler-data` that holds
# jobs/ and catalogs/, and: kubectl create secret generic downscaler-tls --from-file=deploy/tls
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata: {name: downscaler}
spec:
  scheduler:
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: downscaler, dask.org/component: scheduler}
      ports:
        - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
    spec:
      # The dashboard stays on the pod's loopback: kubectl port-forward reaches it.
      securityContext: {runAsNonRoot: true, fsGroup: 57439}
      automountServiceAccountToken: false
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: downscaler-data}}
        - {name: tls, secret: {secretName: downscaler-tls, defaultMode: 288}}
      containers:
        - name: scheduler
          image: downscaler:cpu
          ports: [{name: tcp-comm, containerPort: 8786, protocol: TCP}]
          args: [dask, scheduler, --protocol, tls, --host, 0.0.0.0, --port, "8786", --dashboard-address, "127.0.0.1:8787",
                 --tls-ca-file, /tls/ca.pem, --tls-cert, /tls/cert.pem, --tls-key, /tls/key.pem]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /tls, readOnly: true}
  worker:
    replicas: 4
    spec:
      securityContext: {runAsNonRoot: true, fsGroup: 57439}
      automountServiceAccountToken: false
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: downscaler-data}}
        - {name: tls, secret: {secretName: downscaler-tls, defaultMode: 288}}
      containers:
        - name: worker
          image: downscaler:cpu
          args: [dask, worker, "tls://downscaler-scheduler:8786", --name, $(DASK_WORKER_NAME), --nthreads, "1", --no-dashboard,
                 --tls-ca-file, /tls/ca.pem, --tls-cert, /tls/cert.pem, --tls-key, /tls/key.pem]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /tls, readOnly: true}
          resources: {requests: {cpu: "1", memory: 4Gi}}
---
apiVersion: kubernetes.dask.org/v1
kind: DaskWorkerGroup
metadata: {name: downscaler-gpu}
spec:
  cluster: downscaler
  worker:
    replicas: 1
    spec:
      securityContext: {runAsNonRoot: true, fsGroup: 57439}
      automountServiceAccountToken: false
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: downscaler-data}}
        - {name: tls, secret: {secretName: downscaler-tls, defaultMode: 288}}
      containers:
        - name: worker
          image: downscaler:gpu
          args: [dask, worker, "tls://downscaler-scheduler:8786", --name, $(DASK_WORKER_NAME), --nthreads, "1", --no-dashboard,
                 --tls-ca-file, /tls/ca.pem, --tls-cert, /tls/cert.pem, --tls-key, /tls/key.pem]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /tls, readOnly: true}
          resources: {limits: {nvidia.com/gpu: "1", memory: 16Gi}}
