# The whole volume is mounted.
apiVersion: v1
kind: ConfigMap
metadata: {name: config}
data: {app.conf: setting}
---
apiVersion: v1
kind: Pod
metadata: {name: subpath-directory}
spec:
  containers:
    - name: app
      image: busybox
      command: [sleep, "86400"]
      volumeMounts:
        - {name: config, mountPath: /app/db}
  volumes:
    - {name: config, configMap: {name: config, items: [{key: app.conf, path: app.conf}]}}
