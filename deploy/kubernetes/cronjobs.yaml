# One job per scenario. They may overlap: the first trains, and the others wait for its model.
apiVersion: batch/v1
kind: CronJob
metadata: {name: downscaler-ssp126}
spec:
  schedule: "0 1 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      podFailurePolicy:   # a bad job or input is not cured by trying again
        rules: [{action: FailJob, onExitCodes: {operator: In, values: [2]}}]
      template:
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, fsGroup: 57439}
          automountServiceAccountToken: false
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: downscaler-data}}
            - {name: tls, secret: {secretName: downscaler-tls, defaultMode: 288}}
          containers:
            - name: job
              image: downscaler:cpu
              args: [downscaler, run, /data/jobs/uib-ssp126.yaml, --log, json, --scheduler, "tls://downscaler-scheduler:8786",
                     --tls-ca-file, /tls/ca.pem, --tls-cert, /tls/cert.pem, --tls-key, /tls/key.pem]
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: tls, mountPath: /tls, readOnly: true}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: downscaler-ssp245}
spec:
  schedule: "15 1 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      podFailurePolicy:   # a bad job or input is not cured by trying again
        rules: [{action: FailJob, onExitCodes: {operator: In, values: [2]}}]
      template:
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, fsGroup: 57439}
          automountServiceAccountToken: false
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: downscaler-data}}
            - {name: tls, secret: {secretName: downscaler-tls, defaultMode: 288}}
          containers:
            - name: job
              image: downscaler:cpu
              args: [downscaler, run, /data/jobs/uib-ssp245.yaml, --log, json, --scheduler, "tls://downscaler-scheduler:8786",
                     --tls-ca-file, /tls/ca.pem, --tls-cert, /tls/cert.pem, --tls-key, /tls/key.pem]
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: tls, mountPath: /tls, readOnly: true}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: downscaler-ssp370}
spec:
  schedule: "30 1 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      podFailurePolicy:   # a bad job or input is not cured by trying again
        rules: [{action: FailJob, onExitCodes: {operator: In, values: [2]}}]
      template:
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, fsGroup: 57439}
          automountServiceAccountToken: false
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: downscaler-data}}
            - {name: tls, secret: {secretName: downscaler-tls, defaultMode: 288}}
          containers:
            - name: job
              image: downscaler:cpu
              args: [downscaler, run, /data/jobs/uib-ssp370.yaml, --log, json, --scheduler, "tls://downscaler-scheduler:8786",
                     --tls-ca-file, /tls/ca.pem, --tls-cert, /tls/cert.pem, --tls-key, /tls/key.pem]
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: tls, mountPath: /tls, readOnly: true}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: downscaler-ssp585}
spec:
  schedule: "45 1 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      podFailurePolicy:   # a bad job or input is not cured by trying again
        rules: [{action: FailJob, onExitCodes: {operator: In, values: [2]}}]
      template:
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, fsGroup: 57439}
          automountServiceAccountToken: false
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: downscaler-data}}
            - {name: tls, secret: {secretName: downscaler-tls, defaultMode: 288}}
          containers:
            - name: job
              image: downscaler:cpu
              args: [downscaler, run, /data/jobs/uib-ssp585.yaml, --log, json, --scheduler, "tls://downscaler-scheduler:8786",
                     --tls-ca-file, /tls/ca.pem, --tls-cert, /tls/cert.pem, --tls-key, /tls/key.pem]
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: tls, mountPath: /tls, readOnly: true}
