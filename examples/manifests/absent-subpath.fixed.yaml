# The subPath names the key.
apiVersion: v1
kind: ConfigMap
metadata: {name: config}
immutable: true
data: {app.conf: setting}
---
apiVersion: v1
kind: Pod
metadata: {name: absent-subpath}
spec:
  containers:
    - name: app
      image: busybox
      command: [sleep, "86400"]
      volumeMounts:
        - {name: config, mountPath: /app/app.conf, subPath: app.conf}
  volumes:
    - {name: config, configMap: {name: config}}
