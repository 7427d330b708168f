# The emptyDir is mounted outside.
apiVersion: v1
kind: ConfigMap
metadata: {name: config}
data: {app.conf: setting}
---
apiVersion: v1
kind: Pod
metadata: {name: item-beside-cache}
spec:
  containers:
    - name: app
      image: busybox
      command: [sleep, "86400"]
      volumeMounts:
        - {name: config, mountPath: /config}
        - {name: cache, mountPath: /cache}
  volumes:
    - {name: config, configMap: {name: config, items: [{key: app.conf, path: db/app.conf}]}}
    - {name: cache, emptyDir: {}}
