# An item shares a directory with a nested mount, and is silently missing.
apiVersion: v1
kind: ConfigMap
metadata: {name: config}
data: {app.conf: setting}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: hunter2}
---
apiVersion: v1
kind: Pod
metadata: {name: item-beside-mount}
spec:
  containers:
    - name: app
      image: busybox
      command: [sleep, "86400"]
      volumeMounts:
        - {name: config, mountPath: /config}
        - {name: login, mountPath: /config/db/login}
  volumes:
    - {name: config, configMap: {name: config, items: [{key: app.conf, path: db/app.conf}]}}
    - {name: login, secret: {secretName: login}}
