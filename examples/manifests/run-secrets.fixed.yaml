# The volume is one directory further down.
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
        - {name: login, mountPath: /run/secrets/login}
  volumes:
    - {name: login, secret: {secretName: login}}
