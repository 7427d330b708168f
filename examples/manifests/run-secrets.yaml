# The service account token lands inside this read-only volume: no start.
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: hunter2}
---
apiVersion: v1
kind: Pod
metadata: {name: run-secrets}
spec:
  containers:
    - name: app
      image: busybox
      command: [sleep, "86400"]
      volumeMounts:
        - {name: login, mountPath: /run/secrets}
  volumes:
    - {name: login, secret: {secretName: login}}
