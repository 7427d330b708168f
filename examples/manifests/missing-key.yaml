# `items` names a key that the secret lacks: the container cannot start.
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: hunter2}
---
apiVersion: v1
kind: Pod
metadata: {name: missing-key}
spec:
  containers:
    - name: app
      image: busybox
      command: [sleep, "86400"]
      volumeMounts:
        - {name: login, mountPath: /login}
  volumes:
    - {name: login, secret: {secretName: login, items: [{key: user, path: user}]}}
