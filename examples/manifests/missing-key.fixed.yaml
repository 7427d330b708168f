# The source is optional.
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
    - {name: login, secret: {secretName: login, optional: true, items: [{key: user, path: user}]}}
