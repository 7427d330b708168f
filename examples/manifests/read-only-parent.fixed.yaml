# The emptyDir is writable.
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: hunter2}
---
apiVersion: v1
kind: Pod
metadata: {name: read-only-parent}
spec:
  containers:
    - name: app
      image: busybox
      command: [sleep, "86400"]
      volumeMounts:
        - {name: cache, mountPath: /cache}
        - {name: login, mountPath: /cache/login}
  volumes:
    - {name: cache, emptyDir: {}}
    - {name: login, secret: {secretName: login}}
