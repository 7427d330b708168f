# `readOnly: false` is ignored.
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: hunter2}
---
apiVersion: v1
kind: Pod
metadata: {name: writable-secret}
spec:
  containers:
    - name: app
      image: busybox
      command: [sleep, "86400"]
      volumeMounts:
        - {name: login, mountPath: /login, readOnly: false}
  volumes:
    - {name: login, secret: {secretName: login}}
